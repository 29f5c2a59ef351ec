package core

import (
	"testing"
	"time"
)

func (c *cluster) nobodyLeadsFor(duration time.Duration) {
	c.t.Helper()
	for end := c.now + duration; c.now < end; c.step() {
		for _, n := range c.running() {
			c.expect(!n.leads(), "%s does not lead", n.name)
		}
	}
}

func TestMembersThatWereAbsentWaitForASilentOne(t *testing.T) {
	for name, silent := range map[string]string{"a voter": "c", "a learner": "d"} {
		for how, leave := range map[string]func(*cluster){
			"cut off":   func(c *cluster) { c.cut("a"); c.cut("b"); c.cut("cd"); c.run(5 * time.Second); c.heal() },
			"restarted": func(c *cluster) { c.crash("abcd"); c.start("abcd") },
		} {
			t.Run(how+", "+name, func(t *testing.T) {
				c := found(t, "abcd", majority("abc"))
				leave(c)
				c.cut(silent)
				c.nobodyLeadsFor(c.options.redial())
				c.leaderAmong("abc", 3*c.options.ElectionTimeout)
			})
		}
	}
}

func TestMembersThatWereAbsentWaitForNothingIfAllAnswer(t *testing.T) {
	c := found(t, "abcd", majority("abc"))
	c.crash("abcd")
	c.start("abcd")
	c.leaderAmong("abc", c.options.ElectionTimeout/4)
}

func TestALeadersSilenceIsNoAbsence(t *testing.T) {
	c := found(t, "abcd", majority("abc"))
	c.run(time.Minute)
	c.cut("ad")
	c.leaderAmong("bc", 2*c.options.ElectionTimeout)
}
