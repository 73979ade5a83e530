package record

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
)

// Cache keeps the records that were used last, within a size limit, so that a short wait does not
// end with reading and decoding its record again. A nil Cache keeps nothing.
type Cache struct {
	mu          sync.Mutex
	records     *lru.Cache
	size, limit int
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
func (c *Cache) get(uid types.UID) *Record {
	if c == nil {
		return nil
	}
	value, _ := c.records.Get(uid)
	record, _ := value.(*Record)
	return record
}

func (c *Cache) put(record *Record) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records.Remove(record.uid)
	size := weight(record)
	for c.size+size > c.limit && c.records.Len() > 0 {
		c.records.RemoveOldest()
	}
	c.records.Add(record.uid, record)
	c.size += size
}

func (c *Cache) remove(uid types.UID) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records.Remove(uid)
}
