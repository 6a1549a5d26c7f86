package sandbox

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// The ports are below the ephemeral range, so no outgoing connection takes one before its server starts.
const firstPort, portCount = 20000, 12000

// reservations keeps the sockets from being collected.
var reservations sync.Map

// reserve claims an address against every other sandbox on this machine, until
// this process ends. It binds UDP, which leaves TCP free for the server.
func reserve(ctx context.Context, address string) bool {
	socket, err := new(net.ListenConfig).ListenPacket(ctx, "udp", address)
	if err == nil {
		reservations.Store(address, socket)
	}
	return err == nil
}

func freeNetwork(ctx context.Context) (string, error) {
	for _, i := range rand.Perm(250) {
		if network := fmt.Sprint("127.", 2+i); reserve(ctx, fmt.Sprint(network, ".0.1:", firstPort)) {
			return network, nil
		}
	}
	return "", errors.New("found no free range in 127.0.0.0/8")
}

// FreePort returns a loopback port that nothing listens on.
func FreePort(ctx context.Context) (int, error) {
	for range 1000 {
		port := firstPort + rand.IntN(portCount) //nolint:gosec // No secret.
		address := fmt.Sprint("127.0.0.1:", port)
		if !reserve(ctx, address) {
			continue
		}
		if listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address); err == nil {
			return port, listener.Close()
		}
	}
	return 0, errors.New("found no free port")
}

func freePorts(ctx context.Context, n int) ([]int, error) {
	ports := make([]int, n)
	for i := range ports {
		var err error
		if ports[i], err = FreePort(ctx); err != nil {
			return nil, err
		}
	}
	return ports, nil
}
