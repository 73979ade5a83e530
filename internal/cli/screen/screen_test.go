package screen

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"

	"github.com/mattn/go-runewidth"
)

func terminal(out *strings.Builder, width, height int) *Screen {
	return &Screen{Writer: out, Size: func() (int, int) { return width, height }}
}

func hostile(random *rand.Rand) string {
	pieces := []string{"word", " ", "\x1b[2J", "\r", "\n", "\t", "\a", "\x7f", "\u009b", "\x9b", "\u202e", "\u2028", "日本語", "é", strings.Repeat("x", 50)}
	var text strings.Builder
	for range random.IntN(20) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

func TestNoTextSteersATerminal(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		text := hostile(random)
		encoded, _ := json.Marshal(text)
		for _, shown := range []string{Text(text), Line(text), JSON(string(encoded))} {
			if strings.ContainsFunc(shown, func(r rune) bool { return r != '\n' && r != '\t' && r != ' ' && !unicode.IsPrint(r) }) {
				t.Fatalf("%q is shown as %q", text, shown)
			}
		}
		var before, after string
		if json.Unmarshal(encoded, &before) != nil || json.Unmarshal([]byte(JSON(string(encoded))), &after) != nil || before != after {
			t.Fatalf("the JSON of %q reads back as %q", before, after)
		}
	}
}

func TestWrappedTextFitsAndLosesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		line, width := Line(hostile(random)), 2+random.IntN(60)
		lines := Wrap(line, width)
		for _, wrapped := range lines {
			if runewidth.StringWidth(wrapped) > width {
				t.Fatalf("%q is wider than %d", wrapped, width)
			}
		}
		if got := strings.ReplaceAll(strings.Join(lines, ""), " ", ""); got != strings.ReplaceAll(line, " ", "") {
			t.Fatalf("%q wraps to %q", line, lines)
		}
	}
}

func TestATableGivesUpColumnsBeforeItWraps(t *testing.T) {
	for width, want := range map[int]string{
		0:  "NAME   AGE   MESSAGE\n日本   10d   a message that goes on\n",
		28: "NAME   AGE   MESSAGE\n日本   10d   a message that…\n",
		20: "NAME   AGE\n日本   10d\n",
		8:  "NAME\n日本\n",
	} {
		var out strings.Builder
		table := Table{Screen: terminal(&out, width, 0), Fit: true, Optional: []int{2, 1}}
		err := table.Print(Header("NAME", "AGE", "MESSAGE"), []Cell{{Text: "日本"}, {Text: "10d"}, {Text: "a message\nthat goes on"}})
		if err != nil || out.String() != want {
			t.Errorf("at width %d it prints (%v)\n%s\nwant\n%s", width, err, &out, want)
		}
	}
}

func TestAWrappingTableKeepsItsLastColumnWhole(t *testing.T) {
	for width, want := range map[int]string{
		0:  "web   the values differ from those of revision 7\n",
		40: "web   the values differ from those of\n      revision 7\n",
		30: "web\n   the values differ from\n   those of revision 7\n",
	} {
		var out strings.Builder
		table := Table{Screen: terminal(&out, width, 0), Wrap: true}
		if err := table.Print([]Cell{{Text: "web"}, {Text: "the values differ from those of revision 7"}}); err != nil || out.String() != want {
			t.Errorf("at width %d it prints (%v)\n%s\nwant\n%s", width, err, &out, want)
		}
	}
}

func TestALiveViewLogsOnlyNewsInAPipe(t *testing.T) {
	var out strings.Builder
	view := NewLive(New(&out))
	for _, news := range []string{"waiting", "waiting", "done"} {
		view.Show([]Row{{Key: "a", News: news}, {Key: "b", Text: "unlogged"}})
	}
	if got := out.String(); strings.Count(got, "\n") != 2 || !strings.HasSuffix(got, "s  done\n") {
		t.Errorf("it logs %q", got)
	}
}

func TestALiveViewRedrawsNoMoreThanTheTerminalHolds(t *testing.T) {
	var out strings.Builder
	view, rows := NewLive(terminal(&out, 20, 4)), make([]Row, 10)
	view.Show(rows)
	view.Show(rows)
	if got := out.String(); strings.Count(got, "\n") != 6 || !strings.Contains(got, "\x1b[3A") {
		t.Errorf("it draws %q", got)
	}
}
