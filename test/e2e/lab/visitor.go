package lab

import (
	"net/http"

	"quorate.dev/quorate/test/e2e/visitor/report"
)

// Visitor is a pod of further clients. See test/e2e/visitor.
type Visitor struct{ clientPod }

// StartVisitor returns once the visitor takes tasks.
func (c *Cluster) StartVisitor() *Visitor {
	c.T.Helper()
	v := &Visitor{c.startClient("visitor")}
	c.Await("the visitor to start", func() error {
		_, err := v.Try(report.Nothing)
		return err
	})
	return v
}

// Try is Do for a task that may fail.
func (v *Visitor) Try(task report.Task) (seen report.Report, err error) {
	err = v.call(http.MethodPost, string(task), &seen)
	return seen, err
}

// Do has the visitor take up a task, and gives all that it has seen. No call of its clients may have failed.
func (v *Visitor) Do(task report.Task) report.Report {
	c := v.cluster
	c.T.Helper()
	seen, err := v.Try(task)
	c.Must(err)
	c.Must(Expect(seen.Failures == 0, "%d of the visitor's calls failed, the first with: %s", seen.Failures, seen.FirstFailure))
	return seen
}
