package cluster

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/run"
)

// children indexes runs by their parents. It keeps only their names, so that it never gives an older version than the informers do.
type children struct {
	mu       sync.RWMutex
	byParent map[types.UID]sets.Set[run.Owner]
}

func (c *children) observe(old, current *run.Run) {
	if old != nil && current != nil && old.Parent == current.Parent && old.UID == current.UID {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if old != nil && c.byParent[old.Parent.UID].Delete(old.AsOwner()).Len() == 0 {
		delete(c.byParent, old.Parent.UID)
	}
	if current != nil && current.Parent.Kind == run.PipelineRun {
		if c.byParent[current.Parent.UID] == nil {
			c.byParent[current.Parent.UID] = sets.New[run.Owner]()
		}
		c.byParent[current.Parent.UID].Insert(current.AsOwner())
	}
}

// ChildrenOf returns the runs whose owner references name a PipelineRun, finished or not.
func (c *RunCache) ChildrenOf(parent *run.Run) (found []*run.Run) {
	c.children.mu.RLock()
	defer c.children.mu.RUnlock()
	for child := range c.children.byParent[parent.UID] {
		if r := c.Find(parent.Namespace, child); r != nil && r.Parent.UID == parent.UID {
			found = append(found, r)
		}
	}
	return found
}
