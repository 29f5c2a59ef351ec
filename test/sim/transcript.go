package sim

import (
	"fmt"
	"strings"
	"time"

	"quorate.dev/quorate/internal/core"
)

// say adds a line to the transcript. Nothing is formatted unless there is one.
func (w *world) say(format string, args ...any) {
	if w.Transcript != nil {
		// A transcript that cannot be written must not change the run.
		_, _ = fmt.Fprintf(w.Transcript, "%9.4f  %s\n", w.now.Seconds(), w.named(fmt.Sprintf(format, args...)))
	}
}

// named puts names for ids: a letter for the address, and a number for each later disk there.
func (w *world) named(text string) string {
	var earlierDisks [addresses]int
	for _, d := range w.disks {
		name := string(rune('a' + d.address))
		if earlierDisks[d.address]++; earlierDisks[d.address] > 1 {
			name += fmt.Sprint(earlierDisks[d.address])
		}
		text = strings.ReplaceAll(text, d.id.String(), name)
	}
	return text
}

func (p *process) String() string { return p.disk.id.String() }

func (c *call) String() string {
	if c.write {
		return fmt.Sprintf("write #%d", c.number)
	}
	return fmt.Sprintf("read #%d", c.number)
}

// printed formats a configuration when it is asked to.
type printed struct{ *core.Configuration }

func (c printed) String() string {
	var learners []core.ID
	for _, member := range c.Members {
		if !c.Rules.Names(member.ID) {
			learners = append(learners, member.ID)
		}
	}
	text := fmt.Sprintf("read %v, write %v", c.Rules.Read, c.Rules.Write)
	if c.Rules.Read.Equal(c.Rules.Write) {
		text = c.Rules.Read.String()
	}
	if learners != nil {
		text += fmt.Sprintf(", learners %v", learners)
	}
	switch {
	case c.Next != nil:
		return fmt.Sprintf("joint {%s} and %v", text, printed{c.Next})
	case c.Transition.Aborted:
		return fmt.Sprintf("{%s; %d aborted}", text, c.Transition.Index)
	}
	return "{" + text + "}"
}

var messageNames = [core.LastMessageKind + 1]string{
	core.MsgPreVote: "PreVote", core.MsgPreVoteReply: "PreVoteReply", core.MsgVote: "Vote", core.MsgVoteGrant: "VoteGrant",
	core.MsgAppend: "Append", core.MsgAppendReply: "AppendReply", core.MsgHeartbeat: "Heartbeat",
	core.MsgHeartbeatReply: "HeartbeatReply", core.MsgSnapshot: "Snapshot", core.MsgForward: "Forward",
	core.MsgForwardReply: "ForwardReply", core.MsgRead: "Read", core.MsgReadReply: "ReadReply",
	core.MsgCampaignNow: "CampaignNow", core.MsgResign: "Resign", core.MsgOutdated: "Outdated",
	core.MsgAmIMember: "AmIMember", core.MsgRemoved: "Removed",
}

func (w *world) sayMessage(m *core.Message, arrival time.Duration) {
	if !w.Messages {
		return
	}
	text := fmt.Sprintf("    %s -> %s %s ballot=%v", m.From, m.To, messageNames[m.Kind], m.Ballot)
	for _, field := range []struct {
		name  string
		value any
		set   bool
	}{
		{"position", m.Position, m.Position.Index > 0}, {"entries", len(m.Entries), len(m.Entries) > 0},
		{"index", m.Index, m.Index > 0}, {"commit", m.Commit, m.Commit > 0}, {"applied", m.Applied, m.Applied > 0},
		{"round", m.Round, m.Round > 0}, {"sequence", m.Origin.Sequence, m.Origin.Boot > 0},
		{"refused", true, m.Refused}, {"probe", true, m.Probe},
		{"arrives", fmt.Sprintf("%.4f", arrival.Seconds()), arrival > 0}, {"lost", true, arrival == 0},
	} {
		if field.set {
			text += fmt.Sprintf(" %s=%v", field.name, field.value)
		}
	}
	w.say("%s", text)
}

func (w *world) sayWrite(p *process, write *core.Write) {
	if w.Messages {
		w.say("    %s writes %d entries through %v (ballot: %t, snapshot: %t, compact: %d)",
			p.disk.id, len(write.Entries), p.status.Last, write.Identity != nil, write.Install != nil, write.Compact)
	}
}

// describe ends the transcript of a failure with where everyone stands.
func (w *world) describe() {
	for _, d := range w.disks {
		if d.process == nil {
			w.say("%s is down with its log at %v (disk lost: %t)", d.id, d.end(), d.lost)
			continue
		}
		s := &d.process.status
		w.say("%s is %s in ballot %v: log at %v, commit %d, applied %d, calls %v, configuration %d %v", d.id, s.State,
			s.Ballot, s.Last, s.Commit, s.Applied, d.process.calls, s.ConfigurationIndex, printed{&s.Configuration})
	}
}
