package cli

import (
	"fmt"
	"io"
	"time"
)

// meter keeps one line of progress up to date on a terminal, and writes nothing anywhere else.
type meter struct {
	out       io.Writer
	isOn      bool
	shownAt   time.Time
	isShowing bool
}

func newMeter(out io.Writer) *meter {
	return &meter{out: out, isOn: isTerminal(out), shownAt: time.Now()}
}

const eraseLine = "\r\x1b[K"

func (m *meter) show(format string, args ...any) {
	if m.isOn && time.Since(m.shownAt) > 200*time.Millisecond {
		m.shownAt, m.isShowing = time.Now(), true
		fmt.Fprintf(m.out, eraseLine+format, args...)
	}
}

func (m *meter) clear() {
	if m.isShowing {
		m.isShowing = false
		fmt.Fprint(m.out, eraseLine)
	}
}
