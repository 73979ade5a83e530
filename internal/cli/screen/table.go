package screen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"
)

const (
	gutter = 3
	// narrowestLast is the least room in which a table's last column is still worth showing.
	narrowestLast = 12
	// narrowestWrap is the least room in which it is wrapped beside the others, and not under them.
	narrowestWrap = 30
)

// Cell is anyone's text, and how to show it.
type Cell struct {
	Text  string
	Style Style
}

// Table prints rows in columns. Its columns never narrow, so rows that come later line up.
type Table struct {
	Screen *Screen
	// Fit keeps each row on one line of a terminal: it cuts the last column, and if that is not
	// enough, leaves out the columns in Optional, in that order.
	Fit      bool
	Optional []int
	// Wrap instead shows the whole of the last column, on as many lines as the terminal needs.
	Wrap bool

	widths []int
}

// Header returns a row of titles.
func Header(titles ...string) []Cell {
	row := make([]Cell, len(titles))
	for i, title := range titles {
		row[i] = Cell{Text: title, Style: Bold}
	}
	return row
}

// Print writes rows of equal length.
func (t *Table) Print(rows ...[]Cell) error {
	for _, row := range rows {
		if t.widths == nil {
			t.widths = make([]int, len(row))
		}
		for i := range row {
			row[i].Text = Line(row[i].Text)
			t.widths[i] = max(t.widths[i], runewidth.StringWidth(row[i].Text))
		}
	}
	if len(rows) == 0 {
		return nil
	}
	hidden, room := t.layout()
	var text strings.Builder
	for _, row := range rows {
		line, last := "", len(row)-1
		for i, cell := range row[:last] {
			if !slices.Contains(hidden, i) {
				line += t.Screen.Paint(cell.Style, cell.Text) + strings.Repeat(" ", t.widths[i]+gutter-runewidth.StringWidth(cell.Text))
			}
		}
		switch {
		case t.Wrap && t.Screen.Width() > 0:
			line = t.withWrapped(line, row[last])
		case !slices.Contains(hidden, last):
			line += t.Screen.Paint(row[last].Style, Cut(row[last].Text, room))
		}
		text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	_, err := fmt.Fprint(t.Screen, text.String())
	return err
}

// lastStart returns how far from the left the last column begins.
func (t *Table) lastStart() (start int) {
	for _, width := range t.widths[:len(t.widths)-1] {
		start += width + gutter
	}
	return start
}

// withWrapped ends a row with its last cell.
func (t *Table) withWrapped(line string, cell Cell) string {
	indent := strings.Repeat(" ", t.lastStart())
	if t.Screen.Width()-len(indent) < narrowestWrap {
		indent = strings.Repeat(" ", gutter)
		line = strings.TrimRight(line, " ") + "\n" + indent
	}
	return line + t.Screen.Paint(cell.Style, strings.Join(Wrap(cell.Text, t.Screen.Width()-len(indent)), "\n"+indent))
}

// layout returns the columns to leave out, and the room for the last, which is zero for no limit.
func (t *Table) layout() (hidden []int, room int) {
	if !t.Fit || t.Screen.Width() == 0 {
		return nil, 0
	}
	room, last := t.Screen.Width()-t.lastStart(), len(t.widths)-1
	needed := min(narrowestLast, t.widths[last])
	for _, column := range t.Optional {
		switch {
		case room >= needed:
			return hidden, room
		case column == last:
			needed = -gutter
		default:
			room += t.widths[column] + gutter
		}
		hidden = append(hidden, column)
	}
	return hidden, max(room, needed)
}
