package render

import (
	"bufio"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
)

const (
	memoryCheckInterval = 10 * time.Millisecond
	gcPercent           = 50
)

// ServeIfChild returns at once, unless a Pool started this process: then it renders until the parent goes, and exits.
// Call it first in main, and in the TestMain of any package that renders.
func ServeIfChild() {
	if os.Getenv(childVariable) == "" {
		return
	}
	signal.Ignore(os.Interrupt, syscall.SIGTERM)   // A terminal signals the whole group, but the parent decides.
	slog.SetDefault(slog.New(slog.DiscardHandler)) // Helm's warnings quote values.
	debug.SetMaxStack(maxStackBytes)
	debug.SetGCPercent(gcPercent)

	inbox := listen()
	w := worker{ask: func(query Query) answer {
		reply(toParent{Query: &query})
		return *(<-inbox).Answer
	}}
	for message := range inbox {
		limits := message.Job.Limits
		archive.MaxDecompressedChartSize = limits.ChartBytes
		stop := guardMemory(limits.MemoryBytes)
		reply(pack(w.do(message.Job)))
		stop()
	}
}

// listen reads at all times, so that the process ends with its parent even in the midst of an endless template.
func listen() <-chan toChild {
	inbox := make(chan toChild, 1)
	go func() {
		for in := bufio.NewReader(os.Stdin); ; {
			message, err := receive[toChild](in)
			exitOn(err)
			inbox <- message
		}
	}()
	return inbox
}

func reply(message toParent) {
	exitOn(send(os.Stdout, message))
}

func exitOn(err error) {
	if err != nil {
		_, _ = os.Stderr.WriteString(err.Error())
		os.Exit(1)
	}
}

func pack(result *Result, err error) toParent {
	if failed, ok := errors.AsType[*Error](err); ok {
		return toParent{Failure: failed}
	}
	if err != nil {
		return toParent{Transient: err.Error()}
	}
	return toParent{Result: result}
}

// guardMemory exits if the process holds more than limit before stop is called.
// The collector aims well below that, so that garbage alone does not count.
func guardMemory(limit int64) (stop func()) {
	debug.SetMemoryLimit(limit / 4 * 3)
	done := make(chan struct{})
	go func() {
		samples := []metrics.Sample{
			{Name: "/memory/classes/total:bytes"},
			{Name: "/memory/classes/heap/released:bytes"},
		}
		for ticks := time.Tick(memoryCheckInterval); ; {
			select {
			case <-done:
				return
			case <-ticks:
			}
			metrics.Read(samples)
			if samples[0].Value.Uint64()-samples[1].Value.Uint64() > uint64(limit) { //nolint:gosec // A size is positive.
				os.Exit(exitOutOfMemory)
			}
		}
	}()
	return func() { close(done) }
}
