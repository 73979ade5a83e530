package render

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	mib = 1 << 20

	maxValuesBytes = 8 * mib
	maxValuesDepth = 100
	maxStackBytes  = 64 * mib
)

// Limits bound the cost of rendering. A zero field takes the default that docs/limits.md states.
type Limits struct {
	// Time bounds one render, lookups included.
	Time time.Duration
	// MemoryBytes bounds one child process.
	MemoryBytes int64
	// ChartBytes bounds an unpacked chart archive.
	ChartBytes int64
	// RenderedBytes bounds the output of all templates.
	RenderedBytes int64
	// Objects bounds the number of objects, hooks included.
	Objects int
	// CacheBytes bounds the loaded charts that a child keeps.
	CacheBytes int64
	// Children bounds the number of child processes, and is at least two.
	Children int
	// Overrun is how long a render may keep others waiting.
	Overrun time.Duration
	// Idle is how long an unused child is kept.
	Idle time.Duration
}

func (l Limits) withDefaults() Limits {
	return Limits{
		Time:          cmp.Or(l.Time, 30*time.Second),
		MemoryBytes:   cmp.Or(l.MemoryBytes, 512*mib),
		ChartBytes:    cmp.Or(l.ChartBytes, 100*mib),
		RenderedBytes: cmp.Or(l.RenderedBytes, 32*mib),
		Objects:       cmp.Or(l.Objects, 10_000),
		CacheBytes:    cmp.Or(l.CacheBytes, 8*mib),
		Children:      max(2, cmp.Or(l.Children, 3)),
		Overrun:       cmp.Or(l.Overrun, 750*time.Millisecond),
		Idle:          cmp.Or(l.Idle, time.Minute),
	}
}

func byteSize(n int64) string {
	return resource.NewQuantity(n, resource.BinarySI).String() + "B"
}

// checkValues refuses values that are too large or too deep to walk safely.
func checkValues(values map[string]any) *Error {
	size, depth := measure(values, 0)
	switch {
	case depth > maxValuesDepth:
		return failure(Limit, "the values are nested more than %d levels deep", maxValuesDepth)
	case size > maxValuesBytes:
		return failure(Limit, "the values are larger than the limit of %s", byteSize(maxValuesBytes))
	}
	return nil
}

// measure returns roughly the size of value as JSON, and its depth, which it follows just past the limit.
func measure(value any, level int) (size, depth int) {
	const punctuation = 4
	size, depth = punctuation, level
	if level > maxValuesDepth {
		return size, depth
	}
	add := func(key string, child any) {
		childSize, childDepth := measure(child, level+1)
		size, depth = size+len(key)+childSize, max(depth, childDepth)
	}
	switch value := value.(type) {
	case string:
		size += len(value)
	case map[string]any:
		for key, child := range value {
			add(key, child)
		}
	case []any:
		for _, child := range value {
			add("", child)
		}
	}
	return size, depth
}
