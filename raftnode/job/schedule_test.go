package job

import (
	"context"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"
)

func nothing(context.Context, *Run) error { return nil }

func at(text string) instant {
	parsed, err := time.Parse(time.DateTime, "2030-"+text)
	if err != nil {
		panic(err)
	}
	return instantOf(parsed)
}

func checked(t rapid.TB, job Job) scheduledJob {
	job.Name, job.Func = "j", nothing
	result, err := check(job)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestBadJobsAreRefused(t *testing.T) {
	good := Job{Name: "j", Every: time.Second, Func: nothing}
	withCron := func(line string) []Job { return []Job{{Name: "j", Cron: line, Func: nothing}} }
	for want, jobs := range map[string][]Job{
		"name must":       {{Name: "\xff", Every: time.Second, Func: nothing}},
		"no Func":         {{Name: "j", Every: time.Second}},
		"either":          {{Name: "j", Func: nothing}},
		"between 10 ms":   {{Name: "j", Every: -time.Second, Func: nothing}},
		"Backlog":         {{Name: "j", Every: time.Second, Func: nothing, Backlog: -1}},
		"another job":     {good, good},
		"over the limit":  make([]Job, maxJobs+1),
		"5 fields":        withCron("* * *"),
		"never comes":     withCron("0 0 30 2 *"),
		"nothing follows": withCron("TZ=UTC"),
		"bad location":    withCron("CRON_TZ=Nowhere 0 0 * * *"),
		"no time zone":    withCron("TZ=UTC @every 1s"),
		"longer than":     withCron(strings.Repeat("1,", 200) + "1 * * * *"),
	} {
		if _, err := New(jobs...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestDecide(t *testing.T) {
	hourly := Job{Cron: "@hourly", Backlog: 3}
	idle := record{Token: 7, Schedule: "@hourly", From: at("01-10 12:00:00")}
	open := record{Token: 7, Schedule: "@daily", From: idle.From, Scheduled: idle.From, Open: true}
	for name, test := range map[string]struct {
		job      Job
		record   record
		now      string
		wantKind kind
		// wantAt is also when an idle job wakes.
		wantAt string
	}{
		"new":                     {hourly, record{}, "01-10 12:30:00", plan, "01-10 12:30:00"},
		"not due":                 {hourly, idle, "01-10 12:59:59", "", "01-10 13:00:00"},
		"due":                     {hourly, idle, "01-10 13:00:00", claim, "01-10 13:00:00"},
		"a full backlog":          {hourly, idle, "01-10 15:30:00", claim, "01-10 13:00:00"},
		"a long outage":           {hourly, idle, "12-31 15:30:00", claim, "12-31 13:00:00"},
		"open comes first":        {hourly, open, "01-01 00:00:00", claim, "01-10 12:00:00"},
		"a slow clock waits":      {hourly, idle, "01-10 11:30:00", "", "01-10 13:00:00"},
		"a wild clock is undone":  {hourly, idle, "01-01 00:10:00", plan, "01-01 00:10:00"},
		"changed":                 {Job{Every: time.Minute}, idle, "01-10 12:30:10", plan, "01-10 12:30:10"},
		"changed with runs owed":  {Job{Cron: "@yearly"}, idle, "01-10 14:30:10", claim, "01-10 14:30:10"},
		"changed on a slow clock": {Job{Every: time.Minute}, idle, "01-10 11:30:00", plan, "01-10 12:00:00"},
		"a zone": {
			Job{Cron: "CRON_TZ=Asia/Tokyo 0 9 * * *"}, record{Token: 7, Schedule: "CRON_TZ=Asia/Tokyo 0 9 * * *", From: idle.From},
			"01-10 12:00:00", "", "01-11 00:00:00",
		},
		"years of a short interval": {
			Job{Every: 10 * time.Millisecond, Backlog: 101}, record{Token: 7, Schedule: "@every 10ms"}, "01-10 12:00:01", claim, "01-10 12:00:00",
		},
	} {
		job := checked(t, test.job)
		got, wait := job.decide(test.record, at(test.now))
		if got == nil {
			got = &command{At: at(test.now) + instant(wait)}
		} else if !test.record.apply(got, 8) {
			t.Errorf("%s: the machine refuses %+v", name, got)
		}
		if got.Kind != test.wantKind || got.At != at(test.wantAt) {
			t.Errorf("%s: got %q at %v, want %q at %s", name, got.Kind, got.At.time(), test.wantKind, test.wantAt)
		}
	}
}

// Leaders with skewed clocks decide from stale records, and their commands arrive late.
func TestEveryRunFinishesOnceInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const minute = instant(time.Minute)
		job, now := checked(t, Job{Every: time.Minute, Backlog: maxBacklog}), at("01-01 00:00:00")
		r := record{Token: 1, Schedule: job.schedule.text, From: now, Scheduled: now}
		past, finished, index := []record{r}, now, uint64(1)
		apply := func(c *command) {
			index++
			before := r
			if !r.apply(c, index) {
				return
			}
			if c.Token != before.Token || c.Kind == claim && (r.Token != index || string(r.Checkpoint) != string(before.Checkpoint)) {
				t.Fatalf("%+v took %+v to %+v", c, before, r)
			}
			if c.Kind == finish {
				if r.Since != finished || r.Scheduled != finished+minute || r.Checkpoint != nil {
					t.Fatalf("%+v finished after the run of %d", r, finished)
				}
				finished = r.Scheduled
			}
			past = append(past, r)
		}
		for range rapid.IntRange(0, 200).Draw(t, "steps") {
			now += instant(rapid.Int64Range(0, int64(minute)).Draw(t, "passed"))
			seen := past[max(0, len(past)-1-rapid.IntRange(0, 3).Draw(t, "lag"))]
			c := &command{Kind: rapid.SampledFrom([]kind{claim, checkpoint, finish}).Draw(t, "kind"), Token: seen.Token, Checkpoint: []byte{byte(index)}}
			if c.Kind == claim {
				c, _ = job.decide(seen, now+minute*instant(rapid.IntRange(-20, 20).Draw(t, "skew")))
			}
			if c != nil {
				apply(c)
			}
		}
		for c, _ := job.decide(r, now); c != nil; c, _ = job.decide(r, now) {
			apply(c)
			apply(&command{Kind: finish, Token: r.Token})
		}
		if finished+minute <= now {
			t.Fatalf("it is %v, and the last run was that of %v", now.time(), finished.time())
		}
	})
}

func FuzzSchedule(f *testing.F) {
	for _, seed := range []string{"@every 1s", "*/5 1-3 * JAN MON", "TZ=", "CRON_TZ=UTC\t@daily", "TZ= "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		now := at("06-01 00:00:00")
		if s, err := parseSchedule(text); err == nil && s.next(now) <= now {
			t.Fatalf("%q does not advance", text)
		}
	})
}
