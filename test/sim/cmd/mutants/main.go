// Command mutants shows that the simulator can fail: it builds it with each of several faults laid over the
// source, and fails unless every one is caught. Run it from the root of the module.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

var (
	seeds    = flag.Int("seeds", 20000, "how many seeds may be tried on each fault")
	only     = flag.String("only", "", "plant only the faults whose name contains this")
	harmOnly = flag.Bool("harm-only", false, "count a fault as caught only once it has done harm")

	failure = regexp.MustCompile(`(?m)^seed (\d+) fails: (\w+), at [^:]+: (.*)`)
)

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "mutants:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	root, err := os.Getwd()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "mutants")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	sound := filepath.Join(dir, "sound")
	if err := build(ctx, sound); err != nil {
		return err
	}
	var problems []error
	planted := 0
	for _, m := range mutants {
		if strings.Contains(m.name, *only) {
			planted++
			if err := catch(ctx, m, root, dir, sound); err != nil {
				fmt.Printf("%-48s NOT CAUGHT\n", m.name)
				problems = append(problems, fmt.Errorf("%s: %w", m.name, err))
			}
		}
	}
	if planted == 0 {
		return fmt.Errorf("no fault's name contains %q", *only)
	}
	fmt.Printf("%d of %d caught\n", planted-len(problems), planted)
	return errors.Join(problems...)
}

func catch(ctx context.Context, m mutant, root, dir, sound string) error {
	overlay, err := writeOverlay(m, root, dir)
	if err != nil {
		return err
	}
	faulty := filepath.Join(dir, "faulty")
	if err := build(ctx, faulty, "-overlay", overlay); err != nil {
		return err
	}
	// A fault can also make a run crash or hang. That shows little, so the search goes on to a wrong result.
	harm := *harmOnly || m.harmOnly
	for from := 1; from <= *seeds; {
		output, err := exec.CommandContext(ctx, faulty, "-from", strconv.Itoa(from), "-seeds", strconv.Itoa(*seeds-from+1),
			"-harm-only="+strconv.FormatBool(harm)).CombinedOutput()
		found := failure.FindStringSubmatch(string(output))
		if found == nil {
			return errors.Join(fmt.Errorf("no wrong result in %d seeds", *seeds), err)
		}
		seed, checker := found[1], found[2]
		confused := m.harmOnly && checker != "leaders" && checker != "commits" && checker != "history"
		if checker != "panic" && checker != "convergence" && !confused {
			if err := exec.CommandContext(ctx, sound, "-seed", seed).Run(); err != nil {
				return fmt.Errorf("seed %s fails without the fault too: %w", seed, err)
			}
			fmt.Printf("%-48s seed %-6s %s\n    %s\n", m.name, seed, checker, found[3])
			return nil
		}
		if from, err = strconv.Atoi(seed); err != nil {
			return err
		}
		from++
	}
	return fmt.Errorf("no wrong result in %d seeds", *seeds)
}

func writeOverlay(m mutant, root, dir string) (string, error) {
	files, err := m.apply(root)
	if err != nil {
		return "", err
	}
	replace := map[string]string{}
	for path, text := range files {
		replace[path] = filepath.Join(dir, strconv.Itoa(len(replace))+".go")
		if err := os.WriteFile(replace[path], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, overlay, 0o600)
}

func build(ctx context.Context, binary string, flags ...string) error {
	args := append(append([]string{"build", "-ldflags=-s", "-o", binary}, flags...), "./test/sim/cmd/sim")
	if output, err := exec.CommandContext(ctx, "go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("building the simulator: %w\n%s", err, output)
	}
	return nil
}
