package scheduler

import (
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/run"
)

// A held task takes no slot that it could not use for want of its affinity assistant: see affinity.AwaitsAssistant.

func (b *builder) addAssistantWait(info *RunInfo) {
	if info.shown != waiting || info.Run.Kind != run.TaskRun || !info.Governed() {
		return
	}
	if b.assistantPods == nil {
		b.assistantPods = b.source.AssistantPodsIn(b.namespace.Name)
	}
	if keepsTurnUntil, waits := affinity.AwaitsAssistant(info.Run, b.assistantPods, b.out.Now); waits {
		b.out.AwaitsAssistant[info.uid] = keepsTurnUntil
		b.wakeAt(keepsTurnUntil)
	}
}

func (c *cycle) addAssistantWait(m *member) {
	keepsTurnUntil, waits := c.AwaitsAssistant[m.uid]
	switch {
	case !waits || m.state != waiting:
	case keepsTurnUntil.After(c.Now):
		m.tentative = true
	default:
		m.lacksAssistant = true
	}
}
