package runtest

import (
	"flag"
	"strconv"
	"testing"
)

// SeededMain runs a package's tests with the same random cases every time. -rapid.seed and -rapid.checks explore others.
func SeededMain(m *testing.M, checks, steps int) {
	for name, value := range map[string]int{"rapid.seed": 1, "rapid.checks": checks, "rapid.steps": steps} {
		if err := flag.Set(name, strconv.Itoa(value)); err != nil {
			panic(err)
		}
	}
	m.Run()
}
