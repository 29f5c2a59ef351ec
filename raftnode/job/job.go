// Package job runs functions on a schedule, each on one member of a cluster.
//
// The leader claims a run with a committed command, whose index is the fencing token. Checkpoints and completion
// count only with the latest token, and a successor takes the unfinished run over at its last checkpoint. So a job
// has one valid holder at a time, and every run finishes at least once.
//
//	jobs, err := job.New(job.Job{Name: "report", Cron: "0 3 * * *", Func: report})
//	config.Machines = map[string]raftnode.StateMachine{job.MachineName: jobs.Machine()}
//	err = raftnode.Run(ctx, config, jobs.Serve)
package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"quorate.dev/quorate/raftnode"
)

// MachineName is the key of Scheduler.Machine in raftnode.Config.Machines.
const MachineName = "job"

// MaxCheckpoint bounds a checkpoint, in bytes.
const MaxCheckpoint = 1 << 20

const (
	maxJobs        = 1000
	maxText        = 255
	defaultBacklog = 100
	maxBacklog     = 10_000
)

// ErrClaimLost means that a run has a later token, or has finished. The holder of this one must stop.
var ErrClaimLost = errors.New("the claim on this run is lost")

// Job is a function and its schedule. Set either Every or Cron.
type Job struct {
	// Name is the key of the job's replicated state: 1 to 255 bytes of UTF-8.
	Name string
	// Every schedules a run at each multiple of it since the Unix epoch. It is between 10 ms and 366 days.
	Every time.Duration
	// Cron is a line of five fields, or a word such as @daily. It is in UTC unless it starts with CRON_TZ=ZONE.
	Cron string
	// Func does one run, which has finished if it returns nil before its context ends. After an error or a panic
	// the run is tried again from its last checkpoint, and later runs wait.
	Func func(ctx context.Context, run *Run) error

	// Backlog is how many overdue runs are made up one by one. Older ones merge into the first of those. The
	// default is 100, and the most 10,000.
	Backlog int
	// MinApplicationVersion holds the job back until every member has this raftnode.Config.ApplicationVersion. Set
	// it when a running cluster gets its first job, as a member without this package stops at the first claim.
	MinApplicationVersion uint32
}

// Run is one claim on one scheduled run.
type Run struct {
	// Job and Scheduled name the run, on every attempt.
	Job       string
	Scheduled time.Time
	// Since is the Scheduled of the run before, so that runs cover time without a gap even if some were merged.
	Since time.Time
	// Token is above that of every earlier claim, even after a recovery or restore. Send it with each write to
	// another system, and have that refuse a token below the highest that it has seen from this job.
	Token uint64
	// Attempt counts the claims on this run, from 1.
	Attempt uint64
	// Resume is the last checkpoint of an earlier attempt, or empty.
	Resume []byte

	node *raftnode.Node
	lose context.CancelCauseFunc
}

// Checkpoint replicates the run's progress for a successor. It fails with ErrClaimLost once there is one. Until
// then it also works after the run's context has ended, if it is given another.
func (r *Run) Checkpoint(ctx context.Context, progress []byte) error {
	if len(progress) > MaxCheckpoint {
		return fmt.Errorf("a checkpoint of %d bytes is over the limit of %d", len(progress), MaxCheckpoint)
	}
	_, err := send(ctx, r.node.Propose, command{Kind: checkpoint, Job: r.Job, Token: r.Token, Checkpoint: progress})
	if errors.Is(err, ErrClaimLost) {
		r.lose(err)
	}
	return err
}

// Scheduler is one member's part in running a set of jobs.
type Scheduler struct {
	jobs    []scheduledJob
	machine *machine
}

type scheduledJob struct {
	Job
	schedule schedule
}

// New checks up to 1,000 jobs.
func New(jobs ...Job) (*Scheduler, error) {
	if len(jobs) > maxJobs {
		return nil, fmt.Errorf("%d jobs are over the limit of %d", len(jobs), maxJobs)
	}
	s := &Scheduler{machine: &machine{records: map[string]record{}}}
	taken := map[string]bool{}
	for _, job := range jobs {
		checked, err := check(job)
		if err == nil && taken[job.Name] {
			err = errors.New("another job has this name")
		}
		if err != nil {
			return nil, fmt.Errorf("job %.255q: %w", job.Name, err)
		}
		taken[job.Name], s.jobs = true, append(s.jobs, checked)
	}
	return s, nil
}

func check(job Job) (checked scheduledJob, err error) {
	switch {
	case job.Name == "" || len(job.Name) > maxText || !utf8.ValidString(job.Name):
		return checked, fmt.Errorf("its name must be 1 to %d bytes of UTF-8", maxText)
	case job.Func == nil:
		return checked, errors.New("it has no Func")
	case (job.Every == 0) == (job.Cron == ""):
		return checked, errors.New("set either Every or Cron, and not both")
	case job.Backlog < 0 || job.Backlog > maxBacklog:
		return checked, fmt.Errorf("its Backlog must be between 1 and %d", maxBacklog)
	}
	job.Backlog = cmp.Or(job.Backlog, defaultBacklog)
	checked.Job = job
	checked.schedule, err = parseSchedule(cmp.Or(job.Cron, everyPrefix+job.Every.String()))
	return checked, err
}

// Machine is the jobs' replicated state. Put it in raftnode.Config.Machines under MachineName.
func (s *Scheduler) Machine() raftnode.StateMachine { return s.machine }

// Status is where a job stands.
type Status struct {
	// Scheduled is the time of the latest run, or, before the first, when the cluster took the job on.
	Scheduled time.Time `json:"scheduled"`
	// Open is true until that run has finished.
	Open bool `json:"open"`
	// Holder is the name of the member that claimed it last, and Attempts how many claims there were.
	Holder   string `json:"holder"`
	Attempts uint64 `json:"attempts"`
	// Token is the only one that counts now.
	Token uint64 `json:"token"`
	// Checkpoint is the open run's last. Do not change it.
	Checkpoint []byte `json:"checkpoint"`
	// Finished counts the job's finished runs.
	Finished uint64 `json:"finished"`
}

// Status gives this member's view of a job, if the cluster has taken it on. It is linearizable after Node.Read.
func (s *Scheduler) Status(name string) (status Status, found bool) {
	r := s.machine.record(name)
	if r.Token == 0 {
		return Status{}, false
	}
	return Status{
		Scheduled: r.Scheduled.time(), Open: r.Open, Holder: r.Holder, Attempts: r.Attempts,
		Token: r.Token, Checkpoint: r.Checkpoint, Finished: r.Finished,
	}, true
}
