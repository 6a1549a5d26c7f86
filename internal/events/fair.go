package events

// fairQueue hands out Events by namespace in turn, so that one tenant's burst delays another's Event by one write.
// It is the storage of a work queue, which does the locking.
type fairQueue struct {
	waiting map[string][]Event
	// turns lists the namespaces that have Events, the next one first.
	turns  []string
	length int
}

func newFairQueue() *fairQueue { return &fairQueue{waiting: map[string][]Event{}} }

func (*fairQueue) Touch(Event) {}

func (q *fairQueue) Len() int { return q.length }

func (q *fairQueue) Push(e Event) {
	namespace := e.About.Namespace
	if len(q.waiting[namespace]) == 0 {
		q.turns = append(q.turns, namespace)
	}
	q.waiting[namespace] = append(q.waiting[namespace], e)
	q.length++
}

func (q *fairQueue) Pop() Event {
	namespace := q.turns[0]
	next, rest := q.waiting[namespace][0], q.waiting[namespace][1:]
	q.turns = q.turns[1:]
	q.length--
	if len(rest) == 0 {
		delete(q.waiting, namespace)
		return next
	}
	q.waiting[namespace], q.turns = rest, append(q.turns, namespace)
	return next
}
