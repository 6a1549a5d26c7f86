package scheduler

import (
	"fmt"
	"strings"

	"github.com/tekton-usher/usher/internal/concurrency"
)

type groupID struct {
	control         *concurrency.Control
	namespace, hash string
}

// Group is the runs that share a limit.
type Group struct {
	concurrency.Membership

	// Namespace is empty for a group that spans namespaces.
	Namespace string
	// Running have the slots, oldest first. Waiting are in the order in which they will start.
	Running, Waiting []*RunInfo

	members []*member
	// queue has the waiting members in the group's own order, and next is the first that may still start.
	queue []*member
	next  int
	usage usage
	// survivors are the newest members, which a cancel strategy spares.
	survivors []*member
}

// String names the control and the values. These are values that every member
// has itself, so they tell nothing about another namespace.
func (g *Group) String() string { return fmt.Sprintf("%s (%s)", g.Control, g.Describe()) }

func describeGroups(groups []*Group) string {
	names := make([]string, len(groups))
	for i, g := range groups {
		names[i] = g.String()
	}
	return strings.Join(names, " and ")
}
