package job

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

const (
	everyPrefix = "@every "
	minInterval = 10 * time.Millisecond
	maxInterval = 366 * 24 * time.Hour
	// maxSkew is how far ahead of the leader's clock a job may be before that is taken for an earlier leader's fault.
	maxSkew = instant(time.Hour)
	never   = instant(math.MaxInt64)
)

// instant is a time in Unix nanoseconds, which is the same on every member.
type instant int64

func instantOf(t time.Time) instant { return instant(t.UnixNano()) }

func (i instant) time() time.Time { return time.Unix(0, int64(i)).UTC() }

type schedule struct {
	text string
	// next gives the first scheduled time after its argument.
	next func(instant) instant
}

func parseSchedule(text string) (schedule, error) {
	if len(text) > maxText {
		return schedule{}, fmt.Errorf("its schedule is longer than %d bytes", maxText)
	}
	parse := parseCron
	if strings.HasPrefix(text, everyPrefix) {
		parse = parseInterval
	}
	next, err := parse(text)
	if err != nil {
		return schedule{}, fmt.Errorf("schedule %q: %w", text, err)
	}
	return schedule{text, next}, nil
}

// parseInterval aligns runs to the epoch, where the library would count from whenever it is asked.
func parseInterval(text string) (func(instant) instant, error) {
	every, err := time.ParseDuration(strings.TrimPrefix(text, everyPrefix))
	if err != nil || every < minInterval || every > maxInterval {
		return nil, errors.New("an interval must be between 10 ms and 366 days")
	}
	return func(after instant) instant { return (after/instant(every) + 1) * instant(every) }, nil
}

func parseCron(line string) (func(instant) instant, error) {
	if !strings.HasPrefix(line, "CRON_TZ=") && !strings.HasPrefix(line, "TZ=") {
		// The library's default is the local zone, which members need not share.
		line = "CRON_TZ=UTC " + line
	}
	if !strings.Contains(line, " ") {
		return nil, errors.New("nothing follows the time zone")
	}
	parsed, err := cron.ParseStandard(line)
	if err != nil {
		return nil, err
	}
	if _, ok := parsed.(*cron.SpecSchedule); !ok {
		return nil, errors.New("an interval has no time zone")
	}
	if parsed.Next(time.Now()).IsZero() {
		return nil, errors.New("that time never comes")
	}
	return func(after instant) instant {
		if next := parsed.Next(after.time()); !next.IsZero() {
			return instantOf(next)
		}
		return never
	}, nil
}

// oldestDue gives the first of the last backlog times in (from, now], of which there must be one. It searches
// backwards, so that its cost does not grow with the length of an outage.
func (s schedule) oldestDue(from, now instant, backlog int) instant {
	for reach := instant(minInterval); ; reach *= 2 {
		start := max(from, now-reach)
		var due []instant
		for at := s.next(start); at <= now; at = s.next(at) {
			due = append(due, at)
		}
		if len(due) >= backlog || start == from {
			return due[max(0, len(due)-backlog)]
		}
	}
}

// decide gives the leader's next command for a job, or else how long nothing is due.
func (j *scheduledJob) decide(r record, now instant) (*command, time.Duration) {
	next := &command{Kind: claim, Job: j.Name, Token: r.Token, Schedule: j.schedule.text, At: now}
	switch {
	case r.Open:
		next.At = r.Scheduled
	case r.Token == 0, r.From-now > maxSkew:
		next.Kind = plan
	case r.Schedule != j.schedule.text:
		// One run, now, stands for all that the old schedule still owes.
		if old, err := parseSchedule(r.Schedule); now <= r.From || err == nil && old.next(r.From) > now {
			next.Kind, next.At = plan, max(now, r.From)
		}
	case j.schedule.next(r.From) > now:
		return nil, time.Duration(j.schedule.next(r.From) - now)
	default:
		next.At = j.schedule.oldestDue(r.From, now, j.Backlog)
	}
	return next, 0
}
