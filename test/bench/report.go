package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/headwaycd/headway/test/cluster/proxy"
)

// row is one measurement of one contender.
type row struct {
	scenario, label, contender string
	releases                   int
	took, target               time.Duration
	usage                      cost
	traffic                    proxy.Totals
	remark                     string
	err                        error
}

func (r row) step() string { return r.scenario + ": " + r.label }

func (r row) requestsEach() float64 { return float64(r.traffic.Requests) / float64(r.releases) }

func (r row) kibReadEach() float64 { return float64(r.traffic.Received) / 1024 / float64(r.releases) }

func (r row) time() string {
	switch {
	case errors.Is(r.err, errLimit):
		return fmt.Sprintf("over %.0f s", r.took.Seconds())
	case r.err != nil:
		return "failed"
	}
	return fmt.Sprintf("%.2f s", r.took.Seconds())
}

func (r row) notes() string {
	var notes []string
	if r.target > 0 && r.contender == headway {
		verdict := "met"
		if r.err != nil || r.took > r.target {
			verdict = "**missed**"
		}
		notes = append(notes, fmt.Sprintf("target of %g s %s", r.target.Seconds(), verdict))
	}
	if r.remark != "" {
		notes = append(notes, r.remark)
	}
	if r.err != nil {
		summary, _, _ := strings.Cut(strings.TrimPrefix(r.err.Error(), errLimit.Error()+": "), "\n")
		notes = append(notes, strings.ReplaceAll(summary, "|", `\|`))
	}
	return strings.Join(notes, "; ")
}

// table puts the contenders of each step together. In brackets is a figure's ratio to Headway's.
func table(rows []row) string {
	var b strings.Builder
	b.WriteString("| step | releases | contender | time | CPU each | requests each | read each | peak PSS | of it anonymous | peak RSS | notes |\n")
	b.WriteString("|---|--:|---|--:|--:|--:|--:|--:|--:|--:|---|\n")
	for rows = slices.Clone(rows); len(rows) > 0; {
		first := rows[0]
		for _, r := range rows {
			if r.step() == first.step() {
				b.WriteString("| " + strings.Join(r.cells(first), " | ") + " |\n")
			}
		}
		rows = slices.DeleteFunc(rows, func(r row) bool { return r.step() == first.step() })
	}
	return b.String()
}

func (r row) cells(base row) []string {
	ratio := func(of, to float64) string {
		if base.contender != headway || r.contender == headway || r.err != nil || base.err != nil || to == 0 {
			return ""
		}
		return fmt.Sprintf(" (%.1fx)", of/to)
	}
	mib := func(of, to uint64) string {
		if of == 0 {
			return "-"
		}
		return fmt.Sprintf("%d MiB", of>>20) + ratio(float64(of), float64(to))
	}
	cpu := "-"
	if r.contender != floor {
		cpu = fmt.Sprintf("%.1f ms", 1000*r.usage.cpu.Seconds()/float64(r.releases)) + ratio(r.usage.cpu.Seconds(), base.usage.cpu.Seconds())
	}
	return []string{
		r.step(), fmt.Sprint(r.releases), r.contender,
		r.time() + ratio(r.took.Seconds(), base.took.Seconds()),
		cpu,
		fmt.Sprintf("%.1f", r.requestsEach()),
		fmt.Sprintf("%.0f KiB", r.kibReadEach()),
		mib(r.usage.pss, base.usage.pss), mib(r.usage.heap, base.usage.heap), mib(r.usage.rss, base.usage.rss),
		r.notes(),
	}
}
