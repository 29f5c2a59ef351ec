package job

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// The label is not "job", which Prometheus sets itself.
var (
	finishedDesc = prometheus.NewDesc("quorate_job_runs_finished_total", "Runs that have finished, on any member.", []string{"name"}, nil)
	attemptsDesc = prometheus.NewDesc("quorate_job_attempts", "Claims on the latest run.", []string{"name"}, nil)
	overdueDesc  = prometheus.NewDesc("quorate_job_overdue_seconds", "Age of the oldest run that is due and has not finished.", []string{"name"}, nil)
)

// collector reports replicated state, so every member tells of a job that is stuck.
type collector struct {
	*Scheduler
}

func (collector) Describe(descs chan<- *prometheus.Desc) {
	descs <- finishedDesc
	descs <- attemptsDesc
	descs <- overdueDesc
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	for _, job := range c.jobs {
		r := c.machine.record(job.Name)
		if r.Token == 0 {
			continue
		}
		oldest := r.Scheduled
		if !r.Open {
			oldest = job.schedule.next(r.From)
		}
		metrics <- prometheus.MustNewConstMetric(finishedDesc, prometheus.CounterValue, float64(r.Finished), job.Name)
		metrics <- prometheus.MustNewConstMetric(attemptsDesc, prometheus.GaugeValue, float64(r.Attempts), job.Name)
		metrics <- prometheus.MustNewConstMetric(overdueDesc, prometheus.GaugeValue, max(0, time.Since(oldest.time()).Seconds()), job.Name)
	}
}
