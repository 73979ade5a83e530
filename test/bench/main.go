// Command bench runs the same scenarios for Headway and for Flux, each on a
// fresh local cluster, and prints a Markdown table. It needs Linux's /proc.
//
//	make bench ARGS='-run fleet -flux /path/to/binaries'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/klog/v2"
)

type options struct {
	fluxDir, chartsDir string
	size               int
	limit, idle        time.Duration
	verbose            bool
}

func main() {
	var opts options
	run := flag.String("run", "fleet,waits,sources,size", "scenarios or parts to run, separated by commas, or all")
	with := flag.String("with", "headway,flux,flux-tuned,floor", "contenders, separated by commas")
	flag.StringVar(&opts.fluxDir, "flux", "", "folder with helm-controller and source-controller; without it Flux is left out")
	flag.StringVar(&opts.chartsDir, "charts", "", "folder of .tgz charts, each with an optional <name>.values.yaml, for the scenario charts")
	flag.IntVar(&opts.size, "size", 0, "replaces each scenario's own number of releases, objects or Secrets")
	flag.DurationVar(&opts.limit, "limit", 5*time.Minute, "how long to wait for any one outcome")
	flag.DurationVar(&opts.idle, "idle", 20*time.Second, "how long to observe a controller at rest")
	flag.BoolVar(&opts.verbose, "v", false, "list each measurement's requests by verb and resource")
	flag.Usage = usage
	flag.Parse()
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // Informers complain as each cluster stops.

	if err := bench(opts, strings.Split(*run, ","), strings.Split(*with, ",")); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func usage() {
	flag.PrintDefaults()
	fmt.Fprintf(os.Stderr, "\n%-8s %-14s %5s\n", "PART", "SCENARIO", "SIZE")
	for _, s := range scenarios {
		fmt.Fprintf(os.Stderr, "%-8s %-14s %5d  %s\n", s.part, s.name, s.size, s.about)
	}
}

func bench(opts options, run, with []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := checkNames(run, with); err != nil {
		return err
	}

	var rows []row
	var failures []error
	for _, s := range scenarios {
		if !slices.ContainsFunc(run, s.isNamed) {
			continue
		}
		for _, c := range contenders {
			if !slices.Contains(with, c.name) || !s.admits(c) || (c.needsFlux && opts.fluxDir == "") || ctx.Err() != nil {
				continue
			}
			measured, err := runTrial(ctx, s, c, opts)
			rows = append(rows, measured...)
			// That Flux does not get there in time is a result.
			if err != nil && (!c.needsFlux || !errors.Is(err, errLimit)) {
				failures = append(failures, fmt.Errorf("%s, %s: %w", s.name, c.name, err))
			}
		}
	}
	fmt.Print(table(rows))
	return errors.Join(failures...)
}

func checkNames(run, with []string) error {
	for _, name := range run {
		if !slices.ContainsFunc(scenarios, func(s scenario) bool { return s.isNamed(name) }) {
			return fmt.Errorf("no scenario or part is named %q; -help lists them", name)
		}
	}
	for _, name := range with {
		if !slices.ContainsFunc(contenders, func(c contender) bool { return c.name == name }) {
			return fmt.Errorf("no contender is named %q; -help lists them", name)
		}
	}
	return nil
}
