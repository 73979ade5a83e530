package artifact_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/headwaycd/headway/internal/artifact"
)

func open(t *testing.T, dir string) *artifact.Store {
	t.Helper()
	store, err := artifact.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func put(t *testing.T, store *artifact.Store, content string) digest.Digest {
	t.Helper()
	blob, err := store.Put(strings.NewReader(content), artifact.Expect{MaxSize: 100})
	if err != nil {
		t.Fatal(err)
	}
	return blob.Digest
}

func TestARefusedFileLeavesNothingBehind(t *testing.T) {
	refuse := func(artifact.Blob, io.ReadSeeker) error { return errors.New("unwelcome") }
	for cause, c := range map[string]struct {
		content io.Reader
		want    artifact.Expect
	}{
		"size limit of 3 bytes": {strings.NewReader("four"), artifact.Expect{MaxSize: 3}},
		"digest mismatch":       {strings.NewReader("a"), artifact.Expect{MaxSize: 9, Digest: digest.SHA512.FromString("b")}},
		"invalid checksum":      {strings.NewReader("a"), artifact.Expect{MaxSize: 9, Digest: "sha256:../../x"}},
		"truncated":             {iotest.ErrReader(io.ErrUnexpectedEOF), artifact.Expect{MaxSize: 9}},
		"unwelcome":             {strings.NewReader("a"), artifact.Expect{MaxSize: 9, Check: refuse}},
	} {
		dir := t.TempDir()
		_, err := open(t, dir).Put(c.content, c.want)
		if left, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), cause) || len(left) > 0 {
			t.Errorf("%s: got %v, and the files %v", cause, err, left)
		}
	}
}

func TestFilesOfAnEarlierProcessAreUsedOnlyIfIntact(t *testing.T) {
	dir := t.TempDir()
	earlier := open(t, dir)
	intact, damaged := put(t, earlier, "intact"), put(t, earlier, "damaged")
	path, _ := earlier.Path(damaged)
	if err := os.Truncate(path, 2); err != nil {
		t.Fatal(err)
	}
	for d, want := range map[digest.Digest]bool{intact: true, damaged: false} {
		if _, got := open(t, dir).Path(d); got != want {
			t.Errorf("has %s = %v, want %v", d, got, want)
		}
	}
}

func TestSweepSparesWhatIsPublishedInUseOrNotOurs(t *testing.T) {
	dir := t.TempDir()
	store := open(t, dir)
	published, used, idle := put(t, store, "published"), put(t, store, "used"), put(t, store, "idle")
	foreign := filepath.Join(dir, "notes-of-someone")
	if err := os.WriteFile(foreign, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	cutoff := time.Now()
	store.Path(used)
	if err := store.Sweep(map[digest.Digest]bool{published: true}, cutoff); err != nil {
		t.Fatal(err)
	}
	for d, want := range map[digest.Digest]bool{published: true, used: true, idle: false} {
		if _, got := store.Path(d); got != want {
			t.Errorf("has %s = %v, want %v", d, got, want)
		}
	}
	if _, err := os.Stat(foreign); err != nil {
		t.Error(err)
	}
}

func TestMemoSharesOneCallAndHonoursFreshness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var memo artifact.Memo[string, int]
		var calls atomic.Int32
		count := func(previous int) (int, error) { //nolint:unparam // The signature is that of Memo.Get.
			calls.Add(1)
			time.Sleep(time.Second)
			return previous + 1, nil
		}
		expect := func(since time.Time, want int) {
			if got, err := memo.Get(t.Context(), "k", since, count); got != want || err != nil {
				t.Errorf("got %d, %v; want %d", got, err, want)
			}
		}
		impatient, leave := context.WithCancel(t.Context())
		leave()
		if _, err := memo.Get(impatient, "k", time.Time{}, count); !errors.Is(err, context.Canceled) {
			t.Errorf("a caller who left got %v", err)
		}
		time.Sleep(time.Millisecond)
		var callers sync.WaitGroup
		midway := time.Now()
		for range 50 {
			callers.Go(func() { expect(time.Time{}, 1) })
			callers.Go(func() { expect(midway, 2) })
		}
		callers.Wait()
		if calls.Load() != 2 {
			t.Errorf("%d calls, want 2", calls.Load())
		}
		if _, err := memo.Get(t.Context(), "k", time.Now(), func(int) (int, error) { return 0, io.EOF }); !errors.Is(err, io.EOF) {
			t.Errorf("a failing call gave %v", err)
		}
		expect(time.Time{}, 2)
		memo.Sweep(time.Now())
		expect(time.Time{}, 1)
	})
}

func TestAFetchThatPanicsFailsAlone(t *testing.T) {
	var memo artifact.Memo[string, int]
	if _, err := memo.Get(t.Context(), "k", time.Time{}, func(int) (int, error) { panic("odd input") }); err == nil {
		t.Error("no error")
	}
}
