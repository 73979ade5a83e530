package yamllimit_test

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/headwaycd/headway/internal/yamllimit"
)

// kilobytes returns a document whose aliases stand for about that many.
func kilobytes(n int) string {
	return "a: &a " + strings.Repeat("x", 1024) + "\nb: [" + strings.Repeat("*a,", n) + "]\n"
}

func TestOnlyWhatExpandsPastTheLimitIsRefused(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(kilobytes(1100))
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		text    string
		refused bool
	}{
		"large, with no alias": {"a: " + strings.Repeat("x &y *z ", 1<<18), false},
		"within the limit":     {kilobytes(900), false},
		"past it":              {kilobytes(1100), true},
		"in UTF-16":            {wide, true},
		"over two documents":   {kilobytes(600) + "---\n" + kilobytes(600), true},
		"as keys":              {strings.ReplaceAll(kilobytes(1100), "*a,", "{*a : 1},"), true},
		"a cycle":              {"a: &a [*a]", true},
	} {
		budget := yamllimit.Budget{Limit: 1 << 20}
		if err := budget.Check([]byte(c.text)); errors.Is(err, yamllimit.ErrExceeded) != c.refused || (err != nil) != c.refused {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAFaultOfSyntaxHidesNoAliasAfterIt(t *testing.T) {
	if err := new(yamllimit.Budget).Check([]byte("a: 1\n...\n]\n---\n" + kilobytes(1))); err == nil {
		t.Error("the text was passed unread")
	}
}
