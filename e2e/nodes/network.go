package nodes

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
)

// connect joins the control plane and the nodes with a bridge, and routes each node's pods through that node.
func connect(ctx context.Context) error {
	var commands []string
	ip := func(format string, args ...any) { commands = append(commands, fmt.Sprintf(format, args...)) }
	// A bridge with no address of its own changes it as ports join.
	ip("link add lan address 02:00:00:00:00:01 up type bridge")
	ip("address add %s/24 dev lan", controlPlane)
	ip("route add %s.0.0/16 dev lan", services)
	for i, node := range Names {
		ip("netns add %s", node)
		ip("link add %s master lan up type veth peer name eth0 netns %[1]s", node)
		ip("route add %s via %s", podsOf(i), addressOf(i))
		ip("-n %s link set eth0 up", node)
		ip("-n %s address add %s/24 dev eth0", node, addressOf(i))
		ip("-n %s route add %s.0.0/16 dev eth0", node, services)
		for other := range Names {
			if other != i {
				ip("-n %s route add %s via %s", node, podsOf(other), addressOf(other))
			}
		}
	}
	for _, command := range commands {
		//nolint:gosec // Written above.
		if output, err := exec.CommandContext(ctx, "ip", strings.Fields(command)...).CombinedOutput(); err != nil {
			return fmt.Errorf("ip %s: %w: %s", command, err, output)
		}
	}
	return nil
}
