package main

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"
)

const (
	sampleInterval = 200 * time.Millisecond
	// tick is the unit of times in /proc.
	tick = 10 * time.Millisecond
)

// cost is what some processes and all their descendants used.
type cost struct {
	cpu time.Duration
	// pss is the highest sampled sum of proportional set sizes, in which shared pages count once.
	pss uint64
	// heap is the same for anonymous pages alone. The rest is the programs' files, which the kernel can drop.
	heap uint64
	// rss is the highest sum of the living processes' own peaks since they started. No spike
	// escapes it, but it counts shared pages in each process.
	rss uint64
}

// meter measures trees of processes.
type meter struct {
	mu    sync.Mutex
	roots []int
	ended cost
}

func (m *meter) follow(pid int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.roots = append(m.roots, pid)
}

func (m *meter) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.roots = nil
}

// add counts a command that has run to its end.
func (m *meter) add(cpu time.Duration, rss uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ended.cpu += cpu
	m.ended.rss = max(m.ended.rss, rss)
}

// start begins a measurement, and returns the function that ends it.
func (m *meter) start() (finish func() cost) {
	m.mu.Lock()
	m.ended = cost{}
	m.mu.Unlock()

	first := m.sample()
	ctx, stop := context.WithCancel(context.Background())
	result := make(chan cost)
	go func() {
		peak := first
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-time.After(sampleInterval):
			}
			now := m.sample()
			peak = cost{cpu: now.cpu - first.cpu, pss: max(peak.pss, now.pss), heap: max(peak.heap, now.heap), rss: max(peak.rss, now.rss)}
		}
		result <- peak
	}()
	return func() cost {
		stop()
		return <-result
	}
}

// sample skips whatever it cannot read: processes come and go meanwhile.
func (m *meter) sample() cost {
	m.mu.Lock()
	total, pending := m.ended, slices.Clone(m.roots)
	m.mu.Unlock()

	all, _ := procfs.AllProcs()
	children, ticks := map[int][]int{}, map[int]int{}
	for _, proc := range all {
		if stat, err := proc.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], stat.PID)
			ticks[stat.PID] = int(stat.UTime+stat.STime) + stat.CUTime + stat.CSTime
		}
	}
	for len(pending) > 0 {
		pid := pending[0]
		pending = append(pending[1:], children[pid]...)
		total.cpu += time.Duration(ticks[pid]) * tick
		proc, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		memory, _ := proc.ProcSMapsRollup()
		status, _ := proc.NewStatus()
		total.pss += memory.Pss
		total.heap += status.RssAnon
		total.rss += status.VmHWM
	}
	return total
}
