// Package scheduler decides which waiting runs start and which runs are cancelled. Tickets go in, and verdicts come out:
//
//	decision := Schedule(snapshot)
//
// That is a pure function of plain data. The package knows no run, no patch and no client, and it remembers nothing:
// package intake makes the tickets, package waiting puts the causes into words, and the controller writes.
//
// To change which run starts next, read order.go, and then start.go. ticket.go and verdict.go are the input and the output.
// sharing.go says when runs use one slot together, and circles.go what happens when they wait for each other.
package scheduler
