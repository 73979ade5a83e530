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
		if !slices.Contains(hidden, last) {
			line += t.Screen.Paint(row[last].Style, Cut(row[last].Text, room))
		}
		text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	_, err := fmt.Fprint(t.Screen, text.String())
	return err
}

// layout returns the columns to leave out, and the room for the last, which is zero for no limit.
func (t *Table) layout() (hidden []int, room int) {
	room, last := t.Screen.Width(), len(t.widths)-1
	if !t.Fit || room == 0 {
		return nil, 0
	}
	for _, width := range t.widths[:last] {
		room -= width + gutter
	}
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
