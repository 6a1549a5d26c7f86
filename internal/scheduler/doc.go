// Package scheduler decides which held runs start and which runs are cancelled, by setting all runs
// against each other. Package concurrency does the part before: it sets one run against the controls.
//
// It keeps no queue, since the runs are the queue. One pass goes like this:
//
//	snapshot := cache.Snapshot(source, partition, now) // the runs, with what the Cache remembers of them
//	decision := Schedule(snapshot)                     // a pure function
//	cache.Assume(decision)                             // the next snapshot takes these writes for stored
//	cache.RecordWrite(action, result, now)             // later, when each write has returned
//
// To change which run starts next, read capacity.go, and then start.go and reservations.go.
// A run that is not Pending can still wait, as gate.go says.
// Nothing here has a client or a clock:
// whatever must be read live is returned as a request, and its answer is recorded in the Cache.
package scheduler
