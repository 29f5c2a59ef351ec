package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// mutant is a fault that other systems have had, as edits of the source.
type mutant struct {
	name  string
	edits []edit
	// harmOnly: the fault confuses the checkers of the rules, so only a lost commit or a misled client counts.
	harmOnly bool
}

// edit replaces text that must occur exactly once in a file.
type edit struct{ file, old, new string }

const (
	appendBarrier = "func (c *Core) appendConfiguration(next *Configuration) error {\n\tif !c.pastBarrier() {"
	appendIf      = "func (c *Core) appendConfiguration(next *Configuration) error {\n\tif "
	overlapTest   = "if !next.Overlaps(earlier.Configuration) {"
)

var mutants = []mutant{
	{name: "no barrier", edits: []edit{
		{"internal/core/change.go", "case !c.pastBarrier():\n", "case false:\n"},
		{"internal/core/change.go", appendBarrier, appendIf + "!c.pastBarrier() && next.Transition.Aborted {"},
		// A new leader is also spared the wait for its followers to catch up, which is a barrier by accident.
		{"internal/core/change.go", "return c.healthy(p) && p.round >= round", "return p != nil && c.answering(p) && p.round >= round"},
	}},
	{name: "abort before the barrier", edits: []edit{
		{"internal/core/change.go", appendBarrier, appendIf + "!c.pastBarrier() && !next.Transition.Aborted {"},
	}},
	{name: "leaving a joint configuration before it commits", edits: []edit{
		{
			"internal/core/change.go", "case !c.pastBarrier() || present.index > c.log.commit:",
			"case !c.pastBarrier() || present.index > c.log.commit && present.Next == nil:",
		},
		{"internal/core/change.go", overlapTest, "if next != c.log.configuration().Next && !next.Overlaps(earlier.Configuration) {"},
	}},
	{name: "only one direction of overlap", edits: []edit{
		{"raftnode/quorum/overlap.go", "return findGap(b.Read, a.Write)", "return nil"},
		{"internal/core/change.go", overlapTest, "if !earlier.Overlaps(next) && !next.Overlaps(earlier.Configuration) {"},
	}},
	{name: "a joint election on the old side alone", edits: []edit{
		{"raftnode/membership/configuration.go", " && (c.Next == nil || c.Next.ReadQuorum(present))", ""},
		{"internal/core/election.go", "configuration.WriteQuorum(c.election.replied.has)", "configuration.Rules.Write.Satisfied(c.election.replied.has)"},
	}},
	{name: "ballots compared by round", edits: []edit{
		{
			"raftnode/membership/status.go", "cmp.Or(cmp.Compare(b.Round, other.Round), cmp.Compare(b.Owner, other.Owner))",
			"cmp.Compare(b.Round, other.Round)",
		},
	}},
	{name: "the leader counting unsynced entries", edits: []edit{
		{"internal/core/lead.go", "self.advance(c.log.synced, c.now)", "self.advance(c.log.last().Index, c.now)"},
	}},
	{name: "ReadIndex by head count", edits: []edit{
		{
			"internal/core/read.go", "return c.log.configuration().WriteQuorumReached(",
			"return quorum.Majority(c.log.configuration().Rules.Voters()...).Write.Reached(",
		},
		{"internal/core/read.go", "package core\n", "package core\nimport \"quorate.dev/quorate/raftnode/quorum\"\n"},
	}},
	{name: "rollback by truncation", edits: []edit{
		{"internal/core/abort.go", "_ = c.appendConfiguration(abort)", `
			last := c.log.configuration().index - 1
			if !c.pastBarrier() || last < c.log.commit {
				_ = c.appendConfiguration(abort)
				return
			}
			c.log.truncate(last)
			for _, p := range c.leading.members {
				p.match, p.next, p.assumed = min(p.match, last), min(p.next, last+1), min(p.assumed, last)
			}
			c.endChange(ChangeResult{Err: ErrUnknownOutcome})`},
	}},
	{name: "an id reused after a wipe", harmOnly: true, edits: []edit{
		// Identity by address: a blank node answers to the id that it is called by.
		{"internal/core/receive.go", "func (c *Core) Receive(m Message) {", `func (c *Core) Receive(m Message) {
			if c.cluster == 0 && c.id != m.To && m.Ballot.Owner != 0 {
				c.id, c.cluster = m.To, m.Cluster
			}`},
		// A system that reuses ids must take a log that has shrunk for a normal thing.
		{"internal/core/follow.go", "c.err = ErrRolledBack\n\t\treturn\n", ""},
	}},
	{name: "a claim deleted on a stale observation", edits: []edit{
		{"controllers/plan/plan.go", "needsFresh(next Plan) bool {", `needsFresh(next Plan) bool {
			if _, deletes := next.Action.(DeleteClaim); deletes {
				return false
			}`},
	}},
}

// apply gives the new text of each file that the mutant edits, by its full path.
func (m mutant) apply(root string) (map[string]string, error) {
	files := map[string]string{}
	for _, e := range m.edits {
		path := filepath.Join(root, e.file)
		if files[path] == "" {
			source, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			files[path] = string(source)
		}
		if count := strings.Count(files[path], e.old); count != 1 {
			return nil, fmt.Errorf("%q no longer applies: %s has %q %d times, not once", m.name, e.file, e.old, count)
		}
		files[path] = strings.Replace(files[path], e.old, e.new, 1)
	}
	return files, nil
}
