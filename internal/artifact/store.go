// Package artifact keeps fetched files under their digest and serves them over
// HTTP. Everything in it is a cache: any file may vanish, and is then fetched again.
package artifact

import (
	_ "crypto/sha256" // Registers the algorithms that a digest may name.
	_ "crypto/sha512"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
)

// Blob identifies a file in a Store.
type Blob struct {
	Digest digest.Digest
	Size   int64
}

// Store is a folder of files named by their digest. It is safe for concurrent use.
type Store struct {
	dir string
	// used maps each digest whose file this process has hashed to the time of its last use.
	used sync.Map
}

// Open returns the store in dir, which it creates if need be.
func Open(dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("creating the artifact store: %w", err)
	}
	return &Store{dir: dir}, nil
}

const partialPrefix = "partial-"

func (s *Store) file(d digest.Digest) string {
	return filepath.Join(s.dir, d.Algorithm().String()+"-"+d.Encoded())
}

// Path returns the file with the given digest, if the store has it. A file
// that an earlier process left is hashed before its first use.
func (s *Store) Path(d digest.Digest) (string, bool) {
	if d.Validate() != nil {
		return "", false
	}
	path := s.file(d)
	if _, err := os.Stat(path); err != nil {
		return "", false
	}
	if _, hashed := s.used.Load(d); !hashed && !hasDigest(path, d) {
		return "", false
	}
	s.used.Store(d, time.Now())
	return path, true
}

// Read opens the file with the given digest.
func (s *Store) Read(d digest.Digest) (*os.File, error) {
	path, ok := s.Path(d)
	if !ok {
		return nil, fmt.Errorf("the file with digest %s has left the cache", d)
	}
	return os.Open(path)
}

func hasDigest(path string, want digest.Digest) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	got, err := want.Algorithm().FromReader(f)
	return err == nil && got == want
}

// Expect says what a file must be like to enter the store.
type Expect struct {
	// Digest is the digest of the content. When empty, any content is stored under its SHA-256.
	Digest digest.Digest
	// MaxSize is the size limit in bytes.
	MaxSize int64
	// Check, if set, reads the complete file and may refuse it.
	Check func(Blob, io.ReadSeeker) error
}

// TooLargeError reports content beyond a size limit.
type TooLargeError struct{ Limit int64 }

func (e TooLargeError) Error() string {
	return fmt.Sprintf("larger than the size limit of %d bytes", e.Limit)
}

// Put stores what r yields. A refused or broken file leaves nothing behind.
func (s *Store) Put(r io.Reader, want Expect) (Blob, error) {
	return s.Write(want, func(w io.Writer) error {
		_, err := io.Copy(w, r)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("the download was truncated: %w", err)
		}
		return err
	})
}

// Write is Put for content that a function generates.
func (s *Store) Write(want Expect, generate func(io.Writer) error) (Blob, error) {
	algorithm := digest.SHA256
	if want.Digest != "" {
		if err := want.Digest.Validate(); err != nil {
			return Blob{}, fmt.Errorf("digest %q: %w", want.Digest, err)
		}
		algorithm = want.Digest.Algorithm()
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return Blob{}, err
	}
	f, err := os.CreateTemp(s.dir, partialPrefix)
	if err != nil {
		return Blob{}, err
	}
	defer os.Remove(f.Name())
	defer f.Close()

	hash := algorithm.Digester()
	out := &boundedWriter{w: io.MultiWriter(f, hash.Hash()), limit: want.MaxSize}
	if err := generate(out); err != nil {
		return Blob{}, err
	}
	blob := Blob{Digest: hash.Digest(), Size: out.written}
	if err := want.admit(blob, f); err != nil {
		return Blob{}, err
	}
	s.used.Store(blob.Digest, time.Now())
	return blob, os.Rename(f.Name(), s.file(blob.Digest))
}

func (e Expect) admit(blob Blob, f *os.File) error {
	if e.Digest != "" && blob.Digest != e.Digest {
		// The true digest is not told: it is all that an ExternalArtifact needs to claim a file.
		return fmt.Errorf("digest mismatch: the content is not %s", e.Digest)
	}
	if e.Check == nil {
		return nil
	}
	return e.Check(blob, io.NewSectionReader(f, 0, blob.Size))
}

type boundedWriter struct {
	w              io.Writer
	written, limit int64
}

func (b *boundedWriter) Write(p []byte) (int, error) {
	if b.written += int64(len(p)); b.written > b.limit {
		return 0, TooLargeError{b.limit}
	}
	return b.w.Write(p)
}

// Sweep removes the store's files that are not in keep and were neither
// written nor used after cutoff. Other files in the folder are left alone.
func (s *Store) Sweep(keep map[digest.Digest]bool, cutoff time.Time) error {
	entries, err := os.ReadDir(s.dir)
	errs := []error{err}
	for _, entry := range entries {
		d := digest.Digest(strings.Replace(entry.Name(), "-", ":", 1))
		if keep[d] || (d.Validate() != nil && !strings.HasPrefix(entry.Name(), partialPrefix)) {
			continue
		}
		if used, ok := s.used.Load(d); ok && used.(time.Time).After(cutoff) {
			continue
		}
		if info, err := entry.Info(); err != nil || info.ModTime().After(cutoff) {
			continue
		}
		s.used.Delete(d)
		errs = append(errs, os.Remove(filepath.Join(s.dir, entry.Name())))
	}
	return errors.Join(errs...)
}
