package webhook

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// maxConnections bounds the memory of callers that stall. Each can hold a small body, and its TLS buffers.
	maxConnections = 400
	// quietGrace is how long a caller has to send its request, once connections are short.
	quietGrace = 500 * time.Millisecond
	// crowdedPoll is how often a full server looks for a connection that it can close.
	crowdedPoll = 10 * time.Millisecond
)

// connections makes room for a new connection by closing the one whose caller has kept the server waiting longest.
// A plain limit would let callers that stall keep the API server out.
type connections struct {
	mu sync.Mutex
	// quietSince is zero while a request is being answered.
	quietSince map[net.Conn]time.Time
}

type receivedKey struct{}

// watch has a server keep the connections up to date.
func (c *connections) watch(server *http.Server) {
	c.quietSince = map[net.Conn]time.Time{}
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, receivedKey{}, func() { c.update(conn, time.Time{}) })
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew: // The server accepts no other connection before this returns.
			for !c.add(conn) {
				time.Sleep(crowdedPoll)
			}
		case http.StateActive, http.StateIdle:
			c.update(conn, time.Now())
		case http.StateClosed, http.StateHijacked:
			c.mu.Lock()
			defer c.mu.Unlock()
			delete(c.quietSince, conn)
		}
	}
}

// received notes that the request's caller has sent all that it has to.
func received(r *http.Request) {
	if note, isWatched := r.Context().Value(receivedKey{}).(func()); isWatched {
		note()
	}
}

func (c *connections) update(conn net.Conn, quietSince time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, isOpen := c.quietSince[conn]; isOpen {
		c.quietSince[conn] = quietSince
	}
}

func (c *connections) add(conn net.Conn) (hasRoom bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.quietSince) >= maxConnections {
		var quietest net.Conn
		longest := quietGrace
		for other, since := range c.quietSince {
			if quiet := time.Since(since); !since.IsZero() && quiet >= longest {
				quietest, longest = other, quiet
			}
		}
		if quietest == nil {
			return false
		}
		delete(c.quietSince, quietest)
		go quietest.Close() // TLS says goodbye first, which can take seconds.
	}
	c.quietSince[conn] = time.Now()
	return true
}
