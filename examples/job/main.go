// Command job runs the job "steps" on one member. A run starts every JOB_EVERY (10s), and takes JOB_STEPS (20) steps
// of JOB_STEP_TIME (250ms) each, with a checkpoint after each. A runner that loses its claim tries one last
// checkpoint, for up to 5 minutes, which the cluster refuses if a successor has begun.
//
// It prints JSON lines. These have the fields member, scheduled (RFC 3339), token and attempt:
//
//	"Run claimed", "Run finished", "Run interrupted"  from package job; "Run finished" follows the commit
//	"Starting"            step is how many steps were done before: 0, or the checkpoint that it resumes from
//	"Checkpoint saved"    step is how many are done
//	"Checkpoint refused"  the same, from a stale runner
//
// Any member serves HTTPS on the client port, to a client with a certificate of the client CA. GET / answers,
// linearizably or with status 503, with a JSON object of scheduled, open, holder, attempts, token, step and finished.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"quorate.dev/quorate/raftnode"
	"quorate.dev/quorate/raftnode/job"
)

const name = "steps"

func main() {
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	var w worker
	settings := flag.NewFlagSet("", flag.ContinueOnError)
	every := settings.Duration("JOB_EVERY", 10*time.Second, "")
	settings.IntVar(&w.steps, "JOB_STEPS", 20, "")
	settings.DurationVar(&w.stepTime, "JOB_STEP_TIME", 250*time.Millisecond, "")
	config, err := raftnode.ConfigFromEnv()
	settings.VisitAll(func(setting *flag.Flag) {
		if text, set := os.LookupEnv(setting.Name); set && setting.Value.Set(text) != nil {
			err = fmt.Errorf("%s is %q; it must be like %s", setting.Name, text, setting.DefValue)
		}
	})
	if err != nil {
		return err
	}

	jobs, err := job.New(job.Job{Name: name, Every: *every, Func: w.work})
	if err != nil {
		return err
	}
	config.Machines = map[string]raftnode.StateMachine{job.MachineName: jobs.Machine()}
	return raftnode.Run(context.Background(), config, func(ctx context.Context, node *raftnode.Node) error {
		group, ctx := errgroup.WithContext(ctx)
		w.serving, w.logger = ctx, node.Logger()
		group.Go(func() error { return jobs.Serve(ctx, node) })
		group.Go(func() error { return config.ListenAndServe(ctx, progress(node, jobs)) })
		return group.Wait()
	})
}

type worker struct {
	steps    int
	stepTime time.Duration
	serving  context.Context
	logger   *slog.Logger
}

func (w *worker) work(ctx context.Context, run *job.Run) error {
	logger := w.logger.With("scheduled", run.Scheduled, "token", run.Token, "attempt", run.Attempt)
	done := stepOf(run.Resume)
	logger.Info("Starting", "step", done)
	save := func(ctx context.Context) error {
		err := run.Checkpoint(ctx, []byte(strconv.Itoa(done)))
		if err == nil {
			logger.Info("Checkpoint saved", "step", done)
		} else if errors.Is(err, job.ErrClaimLost) {
			logger.Warn("Checkpoint refused", "step", done)
		}
		return err
	}
	for done < w.steps && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(w.stepTime): // Real work goes here, and sends run.Token with what it writes.
			done++
			if err := save(ctx); err != nil && ctx.Err() == nil {
				return err
			}
		}
	}
	if ctx.Err() == nil {
		return nil
	}
	last, cancel := context.WithTimeout(w.serving, 5*time.Minute)
	defer cancel()
	return errors.Join(ctx.Err(), save(last))
}

// stepOf gives zero for a run with no checkpoint yet.
func stepOf(checkpoint []byte) int {
	step, _ := strconv.Atoi(string(checkpoint))
	return step
}

func progress(node *raftnode.Node, jobs *job.Scheduler) http.Handler {
	return http.TimeoutHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := node.Read(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		status, _ := jobs.Status(name)
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(struct {
			job.Status
			Step int `json:"step"`
		}{status, stepOf(status.Checkpoint)})
	}), 10*time.Second, "no quorum answered\n")
}
