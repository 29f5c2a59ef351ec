package plugin

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"golang.org/x/term"
)

// inert spells out each character that could act on a terminal or a table.
func inert(text string) string {
	return escape(text, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

func escape(text string, spell func(rune) string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(spell(r))
		}
	}
	return out.String()
}

// page is text for people. All that goes into it is made inert.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) {
	p.WriteString(inert(fmt.Sprintf(format, args...)) + "\n")
}

// table adds aligned rows, after an empty line unless they come first.
func (p *page) table(rows [][]string) {
	if p.Len() > 0 {
		p.WriteByte('\n')
	}
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			_, _ = io.WriteString(table, inert(cell)+"\t")
		}
		_, _ = io.WriteString(table, "\n")
	}
	_ = table.Flush() // a strings.Builder cannot fail
	for line := range strings.Lines(aligned.String()) {
		p.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
}

func (s *session) print(p *page) error {
	_, err := io.WriteString(s.Out, p.String())
	return err
}

// say reports progress. Work under way does not end because nobody reads that.
func (s *session) say(format string, args ...any) { writeLine(s.Out, format, args...) }

// note is say, to the standard error.
func (s *session) note(format string, args ...any) { writeLine(s.Err, format, args...) }

func writeLine(w io.Writer, format string, args ...any) {
	var p page
	p.line(format, args...)
	_, _ = io.WriteString(w, p.String())
}

// format is the value of --output. Empty is text for people.
type format string

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if value != "json" {
		return fmt.Errorf("the only format is json, not %q", value)
	}
	*f = format(value)
	return nil
}

func inertJSON(value any) ([]byte, error) {
	encoded, err := json.MarshalIndent(value, "", "  ")
	// JSON lets some control characters stand as they are.
	return []byte(escape(string(encoded), func(r rune) (spelled string) {
		if r == '\n' {
			return "\n"
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			spelled += fmt.Sprintf(`\u%04x`, unit)
		}
		return spelled
	}) + "\n"), err
}

func (s *session) printJSON(value any) error {
	encoded, err := inertJSON(value)
	if err == nil {
		_, err = s.Out.Write(encoded)
	}
	return err
}

// terminalSize gives zeros for what is not a terminal.
func terminalSize(w io.Writer) (width, height int) {
	if file, is := w.(*os.File); is && os.Getenv("TERM") != "dumb" {
		if width, height, err := term.GetSize(int(file.Fd())); err == nil {
			return width, height
		}
	}
	return 0, 0
}

// count gives "1 zone" or "2 zones".
func count[N int | int32](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func list(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return strings.Join(names, ", ")
}
