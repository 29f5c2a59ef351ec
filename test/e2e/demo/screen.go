package main

import (
	"fmt"
	"strings"
	"sync"
	"time"

	eventsv1 "k8s.io/api/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"quorate.dev/quorate/test/e2e/lab"
)

// screen prints the story, and the operator's Events as they come.
type screen struct {
	lab *lab.Lab

	mu     sync.Mutex
	began  time.Time
	writer *lab.Writer
}

func newScreen(l *lab.Lab) *screen {
	s := &screen{lab: l}
	l.Follow(&eventsv1.EventList{}, func(object client.Object) {
		if event := object.(*eventsv1.Event); event.Regarding.Kind == "RaftCluster" {
			s.step(event)
		}
	})
	return s
}

// scene restarts the clock.
func (s *screen) scene(story, command string) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Printf("\n%s\n", story)
	if command != "" {
		fmt.Printf("$ %s\n", command)
	}
	s.began = time.Now()
	return s.began
}

// count adds the writer's figures to each later step.
func (s *screen) count(writer *lab.Writer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writer = writer
}

func (s *screen) step(event *eventsv1.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	elapsed, figures := time.Since(s.began), ""
	if s.writer != nil {
		figures = "no word from the writer"
		if calls, err := s.writer.History(); err == nil {
			summary := calls.Summarize()
			figures = fmt.Sprintf("%5d writes, %d failed", summary.Writes, summary.FailedWrites)
		}
		figures += "   "
	}
	fmt.Printf("  %5.2f s   %s%s\n", elapsed.Seconds(), figures, event.Note)
}

func (s *screen) table() {
	table := s.lab.Kubectl("get", "raft")
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Println("$ kubectl get raft")
	for line := range strings.Lines(table) {
		fmt.Print("  ", line)
	}
}
