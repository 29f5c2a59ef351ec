package quorum

import "fmt"

// Gap is a read quorum and a write quorum that share no voter: one could elect a leader that lacks what the
// other committed.
type Gap struct {
	Read, Write []ID
}

func (g *Gap) Error() string {
	return fmt.Sprintf("read quorum %v and write quorum %v share no voter", g.Read, g.Write)
}

// FindGap gives nil if the two overlap: every read quorum of each meets every write quorum of the other.
// Both must be valid.
func FindGap(a, b Rules) *Gap {
	if gap := findGap(a.Read, b.Write); gap != nil {
		return gap
	}
	return findGap(b.Read, a.Write)
}

// findGap gives each rule the voters that only it names, and tries every split of the shared ones.
func findGap(read, write Rule) *Gap {
	voters := Rules{Read: read, Write: write}.Voters()
	readRule, writeRule := compile(read, voters), compile(write, voters)

	// Both sets satisfy their rule. More voters never hurt, so a branch ends once a side falls short.
	var split func(readers, writers mask) *Gap
	split = func(readers, writers mask) *Gap {
		shared := readers & writers
		if shared == 0 {
			return &Gap{Read: readRule.least(readers, voters), Write: writeRule.least(writers, voters)}
		}
		next := shared & -shared
		if readRule.satisfied(readers &^ next) {
			if gap := split(readers&^next, writers); gap != nil {
				return gap
			}
		}
		if writeRule.satisfied(writers &^ next) {
			return split(readers, writers&^next)
		}
		return nil
	}
	return split(maskOf(voters, read.Names), maskOf(voters, write.Names))
}
