package record

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/headwaycd/headway/internal/cluster"
)

// Cache keeps the records that were used last, within a size limit, so that a short wait does not
// end with reading and decoding its record again. A nil Cache keeps nothing.
type Cache struct {
	mu          sync.Mutex
	records     *lru.Cache
	size, limit int
}

// cacheKey holds the client too: what one identity has read, another may have no right to.
type cacheKey struct {
	client *cluster.Client
	uid    types.UID
}

// NewCache returns a cache of about limit bytes. The record used last is kept whatever its size.
func NewCache(limit int) *Cache {
	c := &Cache{limit: limit}
	c.records = lru.NewWithEvictionFunc(0, func(_ lru.Key, value any) {
		record, _ := value.(*Record)
		c.size -= weight(record)
	})
	return c
}

// weight counts the manifest twice: as text and as objects.
func weight(record *Record) int {
	size := 1024 + len(record.Chart) + len(record.Config) + 2*len(record.Manifest)
	for _, hook := range record.Hooks {
		size += len(hook.Manifest)
	}
	return size
}

// get returns a record that is shared, or nil.
func (c *Cache) get(key cacheKey) *Record {
	if c == nil {
		return nil
	}
	value, _ := c.records.Get(key)
	record, _ := value.(*Record)
	return record
}

func (c *Cache) put(key cacheKey, record *Record) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records.Remove(key)
	size := weight(record)
	for c.size+size > c.limit && c.records.Len() > 0 {
		c.records.RemoveOldest()
	}
	c.records.Add(key, record)
	c.size += size
}

func (c *Cache) remove(key cacheKey) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records.Remove(key)
}
