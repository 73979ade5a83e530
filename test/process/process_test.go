package process_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/headwaycd/headway/test/process"
)

func TestAwaitQuotesTheLogOfAProcessThatEnded(t *testing.T) {
	t.Parallel()
	p, err := process.Start(process.Spec{Path: "/bin/sh", Args: []string{"-c", "echo bad flag >&2; exit 2"}, LogPath: filepath.Join(t.TempDir(), "log")})
	if err != nil {
		t.Fatal(err)
	}
	err = p.Await(t.Context(), func(context.Context) error { return errors.New("not yet") })
	if err == nil || !strings.Contains(err.Error(), "exit status 2") || !strings.Contains(err.Error(), "bad flag") {
		t.Fatalf("got %v", err)
	}
}

func TestAnAddressIsReservedOnce(t *testing.T) {
	t.Parallel()
	var all []string
	for range 3 {
		addresses, err := process.ReserveAddresses(t.Context(), 2)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, addresses...)
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(all))); len(distinct) != 6 {
		t.Fatalf("got %v", all)
	}
}
