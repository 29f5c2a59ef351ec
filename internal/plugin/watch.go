package plugin

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	watchEvery = time.Second
	barWidth   = 20
)

// catchUp holds how far each member that is catching up has come, by id.
type catchUp map[string]struct {
	// furthest is the most that it was seen behind.
	furthest uint64
	// percent never falls, and never reaches 100: the member has not caught up.
	percent int
}

func (c catchUp) update(r *report) catchUp {
	next := catchUp{}
	for _, m := range r.Members {
		if m.CatchingUp {
			p := c[m.ID]
			p.furthest = max(p.furthest, *m.Lag, 1)
			p.percent = min(max(p.percent, int(100*float64(p.furthest-*m.Lag)/float64(p.furthest)), int(m.SnapshotPercent)), 99)
			next[m.ID] = p
		}
	}
	return next
}

// bar shows how much of a snapshot has been sent, or of that lag is made up.
func (c catchUp) bar(m memberReport) string {
	p, behind := c[m.ID]
	if !behind {
		return ""
	}
	filled := p.percent * barWidth / 100
	return fmt.Sprintf("[%s%s] %2d%% ", strings.Repeat("#", filled), strings.Repeat("-", barWidth-filled), p.percent)
}

// watch shows reports until it is interrupted or the cluster is deleted. It outlasts a restart of the API server.
func (s *session) watch(ctx context.Context, r *report, output format) error {
	var (
		last     *report
		said     []string
		progress catchUp
	)
	for {
		progress = progress.update(r)
		lines := r.lines(progress)
		var err error
		switch width, height := terminalSize(s.Out); {
		case output != "":
			if !reflect.DeepEqual(last, r) {
				err = s.printJSON(r)
			}
		case height > 0:
			_, err = io.WriteString(s.Out, redraw(r.page(time.Now(), progress).String(), width, height))
		case last == nil:
			err = s.print(r.page(time.Now(), progress))
		default:
			err = s.print(news(said, lines, time.Now()))
		}
		if err != nil {
			return err
		}
		for last, said, r = r, lines, nil; r == nil; {
			if pause(ctx, watchEvery) != nil {
				return nil //nolint:nilerr // an interrupt is how a watch ends
			}
			if r, err = s.report(ctx, last.Name); lasting(err) {
				return err
			} else if err != nil && ctx.Err() == nil {
				s.note("warning: %v", err)
			}
		}
	}
}

// lines say the same as the page, each by itself, and leave out what changes with every write or with time.
func (r *report) lines(progress catchUp) []string {
	var lines []string
	for _, fact := range r.facts() {
		lines = append(lines, strings.Join(fact, " "))
	}
	for _, m := range r.Members {
		line := fmt.Sprintf("%s: %s, %s%s", m.Name, strings.Replace(m.role(), "-", "no role", 1), progress.bar(m), m.health())
		if m.CatchingUp {
			line += fmt.Sprintf(", %d entries behind", *m.Lag)
		}
		lines = append(lines, line)
	}
	for _, t := range r.Transitions {
		lines = append(lines, fmt.Sprintf("%s transition at entry %d: %s, %s", t.Kind, t.Index, describeVoters(t), t.Outcome))
	}
	for _, c := range r.Conditions {
		if c.Status == "True" {
			lines = append(lines, fmt.Sprintf("%s (%s): %s", c.Type, c.Reason, c.Message))
		} else if c.Type == "Available" {
			lines = append(lines, fmt.Sprintf("Available is %s (%s): %s", c.Status, c.Reason, c.Message))
		}
	}
	return append(lines, r.Notes...)
}

func news(said, lines []string, now time.Time) *page {
	p := &page{}
	for _, line := range lines {
		if !slices.Contains(said, line) {
			p.line("%s  %s", now.Format(time.TimeOnly), line)
		}
	}
	return p
}

// redraw writes over the screen from its top, and cuts what would make it scroll.
func redraw(text string, width, height int) string {
	const home, eraseLine, eraseBelow = "\x1b[H", "\x1b[K", "\x1b[J"
	screen := home
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		if height -= len([]rune(line))/max(width, 1) + 1; height <= 0 {
			break
		}
		screen += line + eraseLine + "\n"
	}
	return screen + eraseBelow
}

// lasting reports whether asking the API server again would bring the same error.
func lasting(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
}

func pause(ctx context.Context, wait time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(wait):
		return nil
	}
}
