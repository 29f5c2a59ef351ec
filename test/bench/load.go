package main

import (
	"context"
	"errors"
)

func measureLoad(ctx context.Context, c *cluster) error {
	_, toLeader, err := c.connectToLeader(ctx)
	if err != nil {
		return err
	}
	stores := c.system != empty
	if stores {
		c.record("Memory of an idle member, MB", c.mostMemory("VmRSS"))
	}
	before := c.processorTime()
	err = c.rate(ctx, "Puts/s, 512 callers, to the leader", load{callers: callers, count: keys}, toLeader, put("", keys, smallValue))
	if err != nil {
		return err
	}
	c.record("Processor time of all members for each of those puts, µs", float64((c.processorTime()-before).Microseconds())/keys)
	if stores {
		c.record("Peak memory after those 100,000 puts, MB", c.mostMemory("VmHWM"))
	}
	busy := load{callers: callers, duration: c.duration}
	if c.system == quorate || c.system == etcd {
		spread, err := c.connect(connections, c.members...)
		if err == nil {
			err = c.rate(ctx, "Puts/s, 512 callers, to all members", busy, spread, put("", keys, smallValue))
		}
		if err != nil {
			return err
		}
	}
	alone, err := load{callers: 1, duration: c.duration / 2}.through(ctx, toLeader, put("", keys, smallValue))
	c.recordTime("Median put, 1 caller", median(alone.latencies))
	return errors.Join(err, c.rate(ctx, "Linearizable gets/s, 512 callers", busy, toLeader, get("", keys, smallValue)))
}
