package main

import (
	"errors"
	"flag"
	"math/big"
	"regexp"
	"strings"
	"time"
)

// explainUnits lets the flags that count bytes take units, as a RaftCluster does, and has a bad duration say what a
// good one looks like. Package flag says only "parse error".
func explainUnits(flags *flag.FlagSet, sizes ...string) {
	flags.VisitAll(func(f *flag.Flag) {
		if getter, ok := f.Value.(flag.Getter); ok {
			if _, ok := getter.Get().(time.Duration); ok {
				f.Value = durationFlag{f.Value}
			}
		}
	})
	for _, name := range sizes {
		f := flags.Lookup(name)
		f.Value = sizeFlag{f.Value}
	}
}

type durationFlag struct{ flag.Value }

func (durationFlag) Type() string { return "duration" }

func (d durationFlag) Set(text string) error {
	if d.Value.Set(text) != nil {
		return errors.New("write a duration with a unit of ms, s, m or h, such as 90s or 1h30m")
	}
	return nil
}

type sizeFlag struct{ flag.Value }

// A lower-case m is left out: to Kubernetes it is a thousandth.
var sizePattern = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?) ?(?:([kKMGTP])(i?))?B?$`)

func (sizeFlag) Type() string { return "size" }

func (s sizeFlag) Set(text string) error {
	parts := sizePattern.FindStringSubmatch(text)
	if parts == nil {
		return errors.New("write a number of bytes, such as 1048576, 50M or 1.5Gi")
	}
	size, _ := new(big.Rat).SetString(parts[1])
	step := big.NewRat(1000, 1)
	if parts[3] != "" {
		step.SetInt64(1024)
	}
	if unit := strings.ToUpper(parts[2]); unit != "" {
		for range strings.Index("KMGTP", unit) + 1 {
			size.Mul(size, step)
		}
	} else if !size.IsInt() {
		return errors.New("a fraction needs a unit, as in 1.5Gi")
	}
	return s.Value.Set(new(big.Int).Quo(size.Num(), size.Denom()).String())
}
