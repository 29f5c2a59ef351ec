package wire

import (
	"encoding/json"

	"quorate.dev/quorate/internal/core"
	"quorate.dev/quorate/raftnode/membership"
	"quorate.dev/quorate/raftnode/quorum"
)

// These bounds admit every valid configuration, joint and with each byte of its text escaped: one that could be
// appended and never read back would stop the cluster.
const (
	// MaxConfiguration bounds an encoded configuration, in bytes.
	MaxConfiguration = 2*6*membership.MaxTotalText + 32*maxValues

	maxValues = 2*(membership.MaxMembers*(5+membership.MaxTopology)+2*3*quorum.MaxNodes) + 1024
	// smallestValue is `"":"",`, in a topology.
	smallestValue = 6
)

func appendConfiguration(dst []byte, c *core.Configuration) []byte {
	text, err := json.Marshal(c)
	if err != nil {
		panic(err) // Only a configuration that contains itself gets here.
	}
	return appendBytes(dst, text)
}

func (r *reader) configuration(text []byte) *core.Configuration {
	if len(text) > MaxConfiguration {
		r.fail("a configuration takes %d bytes; the limit is %d", len(text), MaxConfiguration)
		return nil
	}
	// Two bytes of a list can cost a whole Member in memory, so count before decoding.
	if values := countValues(text); values > min(maxValues, len(text)/smallestValue) {
		r.fail("a configuration of %d bytes cannot have %d parts", len(text), values)
		return nil
	}
	c := new(core.Configuration)
	err := json.Unmarshal(text, c)
	if err == nil {
		err = c.Validate()
	}
	if err != nil {
		r.fail("invalid configuration: %v", err)
		return nil
	}
	return c
}

// countValues counts the commas of JSON text, outside its strings.
func countValues(text []byte) int {
	values, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == ',' && !quoted:
			values++
		}
	}
	return values
}
