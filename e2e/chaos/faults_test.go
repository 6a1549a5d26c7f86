package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/history"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
)

// fault breaks something, and returns once it is whole again. A sleep in one is how long it lasts.
type fault struct {
	name    string
	inflict func(*soak, *rand.Rand)
}

// One fault of each list is in force at a time.
var (
	processFaults = []fault{
		{"kill the leader", stalling((*soak).killLeader)},
		{"freeze the leader past its lease", stalling((*soak).freezeLeader)},
		{"kill a webhook replica", func(s *soak, _ *rand.Rand) { s.killWebhooks(1) }},
		{"kill every webhook replica", func(s *soak, _ *rand.Rand) { s.killWebhooks(2) }},
		{"hang every webhook replica", (*soak).hangWebhooks},
		{"restart the API server", apart((*soak).restartAPIServer)},
		{"restart Tekton", apart(stalling((*soak).restartTekton))},
	}
	otherFaults = []fault{
		{"lose replies", (*soak).loseReplies},
		{"edit a control", (*soak).editControl},
		{"delete a control", (*soak).deleteControl},
		{"replace a control by force", (*soak).replaceControl},
		{"change Tekton's defaults", (*soak).changeDefaults},
		{"rotate the certificate", (*soak).rotateCertificate},
		{"break the origin", (*soak).breakOrigin},
		{"restore a claim from a backup", apart((*soak).restoreClaim)},
		{"cordon a node for good", apart((*soak).replaceNode)},
	}
)

// stalling records the time of a fault in which usher can store no cancel.
func stalling(inflict func(*soak, *rand.Rand)) func(*soak, *rand.Rand) {
	return func(s *soak, rng *rand.Rand) {
		from := time.Now()
		inflict(s, rng)
		s.stalledLock.Lock()
		defer s.stalledLock.Unlock()
		s.stalled = append(s.stalled, history.Span{From: from, To: time.Now()})
	}
}

// apart keeps the restarts from a run that must succeed. Tekton itself fails a task whose pod it cannot create just then.
func apart(inflict func(*soak, *rand.Rand)) func(*soak, *rand.Rand) {
	return func(s *soak, rng *rand.Rand) {
		s.apart.Lock()
		defer s.apart.Unlock()
		inflict(s, rng)
	}
}

// inflict goes through the faults in shuffled rounds, for as long as runs are submitted.
func (s *soak) inflict(rng *rand.Rand, faults []fault, submitted <-chan struct{}) {
	for round := 0; ; round++ {
		for _, i := range rng.Perm(len(faults)) {
			select {
			case <-submitted:
				return
			case <-time.After(5 * time.Second):
			}
			s.t.Log(time.Now().Format(time.StampMilli), faults[i].name)
			faults[i].inflict(s, rng)
			if round == 0 {
				s.untriedFaults.Add(-1)
			}
		}
	}
}

// withLeader breaks the leader, and mends it once the lease has another holder.
func (s *soak) withLeader(breakIt, mend syscall.Signal) {
	var (
		process *sandbox.Process
		holder  string
	)
	read := func(ctx context.Context) (string, error) {
		output, err := env.Run(ctx, "", "kubectl", "-n", sandbox.UsherNamespace, "get", "lease",
			"usher-controller", "-o", "jsonpath={.spec.holderIdentity}")
		return output.Stdout, errors.Join(err, Unless(output.Stdout != "", "nobody leads"))
	}
	s.insist("find the leader", func(ctx context.Context) (err error) {
		holder, err = read(ctx)
		pod, _, _ := strings.Cut(holder, "_")
		process = env.PodProcess(sandbox.UsherNamespace, pod)
		return err
	})
	if process == nil {
		return
	}
	process.Signal(breakIt)
	defer process.Signal(mend)
	s.insist("see a new leader", func(ctx context.Context) error {
		successor, err := read(ctx)
		return errors.Join(err, Unless(successor != holder, "%s still leads", holder))
	})
}

func (s *soak) killLeader(*rand.Rand)   { s.withLeader(syscall.SIGKILL, syscall.SIGCONT) }
func (s *soak) freezeLeader(*rand.Rand) { s.withLeader(syscall.SIGSTOP, syscall.SIGCONT) }

func webhookPods(ctx context.Context) ([]corev1.Pod, error) {
	pods, err := env.Kube.CoreV1().Pods(sandbox.UsherNamespace).
		List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=webhook"})
	return pods.Items, err
}

// killWebhooks counts as an outage even for one replica: a call that was on its way there fails open.
func (s *soak) killWebhooks(n int) {
	outage := history.Span{From: time.Now()}
	s.insist("kill webhook replicas", func(ctx context.Context) error {
		pods, err := webhookPods(ctx)
		for _, pod := range pods[:min(n, len(pods))] {
			env.PodProcess(pod.Namespace, pod.Name).Kill()
		}
		return err
	})
	s.insist("see the webhook back", func(ctx context.Context) error {
		pods, err := webhookPods(ctx)
		for _, pod := range pods {
			page, _ := Scrape(ctx, &pod, "/readyz")
			err = errors.Join(err, Unless(sandbox.IsReady(&pod) && strings.HasPrefix(page, "ok"), "%s is not ready: %s", pod.Name, page))
		}
		if err == nil {
			_, err = env.Run(ctx, "", "usher", "hook", "probe", "-n", sandbox.UsherNamespace)
		}
		return err
	})
	// A write that passed unseen a moment ago may be stored only now.
	outage.To = time.Now().Add(2 * time.Second)
	s.unanswered = append(s.unanswered, outage)
}

func (s *soak) hangWebhooks(*rand.Rand) {
	outage := history.Span{From: time.Now()}
	var frozen []*sandbox.Process
	s.insist("hang the webhook replicas", func(ctx context.Context) error {
		pods, err := webhookPods(ctx)
		for _, pod := range pods {
			frozen = append(frozen, env.PodProcess(pod.Namespace, pod.Name))
			frozen[len(frozen)-1].Freeze()
		}
		return err
	})
	time.Sleep(7 * time.Second)
	for _, process := range frozen {
		process.Thaw()
	}
	// One write can wait out several hooks in turn.
	outage.To = time.Now().Add(10 * time.Second)
	s.unanswered = append(s.unanswered, outage)
}

func (s *soak) restart(programs ...string) {
	for _, program := range programs {
		env.Process(program).Kill()
		if err := env.Process(program).Start(); err != nil {
			s.t.Error(err)
		}
	}
}

const claimOfARun = `---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: probe
  ownerReferences: [{apiVersion: tekton.dev/v1, kind: PipelineRun, name: probe, uid: probe, blockOwnerDeletion: true}]
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
`

func (s *soak) restartAPIServer(rng *rand.Rand) {
	stalling(func(*soak, *rand.Rand) {
		s.restart("kube-apiserver")
		s.insist("see the API server back", env.AwaitAPIServer)
	})(s, rng)
	// A scheduler that could not mark a pod Unschedulable says nothing of it for five minutes, and usher waits for that mark.
	s.restart("kube-scheduler")
	// For up to 30 seconds more, its check of owners knows no custom kind, and Tekton fails each run for which it must create something.
	s.kubectl(s.backups, claimOfARun, "create", "--dry-run=server", "--as", TektonsUser, "-f", "-")
}

func (s *soak) restartTekton(*rand.Rand) {
	s.restart("tekton-controller", "tekton-webhook", "tekton-resolvers")
	s.insist("see Tekton back", env.AwaitTekton)
}

// replyDropper lets usher's writes through to the API server, and cuts the connection in place of every other reply.
type replyDropper struct {
	on              atomic.Bool
	writes, dropped atomic.Int64
}

func (d *replyDropper) wrap(apiServer http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !d.on.Load() || r.Method == http.MethodGet || d.writes.Add(1)%2 == 0 {
			apiServer.ServeHTTP(w, r)
			return
		}
		apiServer.ServeHTTP(httptest.NewRecorder(), r)
		d.dropped.Add(1)
		panic(http.ErrAbortHandler)
	})
}

func (s *soak) loseReplies(*rand.Rand) {
	before := replies.dropped.Load()
	replies.on.Store(true)
	defer replies.on.Store(false)
	time.Sleep(10 * time.Second)
	s.insist("drop a reply", func(context.Context) error { return Unless(replies.dropped.Load() > before, "usher writes nothing") })
}

func (s *soak) kubectl(space *Space, stdin string, args ...string) {
	s.insist("kubectl "+args[0], func(context.Context) error {
		_, err := space.Try(stdin, args...)
		return err
	})
}

func (s *soak) anyControl(rng *rand.Rand) (space *Space, name, manifest string) {
	name = pick(rng, slices.Sorted(maps.Keys(specs))...)
	return pick(rng, s.edited...), name, ControlManifest(name, selecting(name, pick(rng, specs[name]...)))
}

func (s *soak) editControl(rng *rand.Rand) {
	space, name, manifest := s.anyControl(rng)
	s.kubectl(space, "", "patch", "cc", name, "--type=merge", "-p", `{"spec":{"mode":"Paused"}}`)
	time.Sleep(3 * time.Second)
	s.kubectl(space, manifest, "replace", "-f", "-")
}

func (s *soak) deleteControl(rng *rand.Rand) {
	space, name, manifest := s.anyControl(rng)
	s.kubectl(space, "", "delete", "cc", name, "--ignore-not-found")
	time.Sleep(3 * time.Second)
	s.kubectl(space, manifest, "apply", "-f", "-")
}

// replaceControl picks a steady namespace, since the control's spec stays the same.
func (s *soak) replaceControl(rng *rand.Rand) {
	space := pick(rng, s.steady...)
	s.kubectl(space, ControlManifest("queue", selecting("queue", specs["queue"][0])), "replace", "--force", "-f", "-")
}

func (s *soak) changeDefaults(*rand.Rand) {
	set := func(template string) {
		s.insist("change Tekton's defaults", func(ctx context.Context) error {
			return env.Configure(ctx, sandbox.TektonNamespace, "config-defaults", "default-pod-template", template)
		})
	}
	set("enableServiceLinks: false")
	time.Sleep(8 * time.Second)
	set("")
}

// rotateCertificate takes the serving certificate out of the Secret, which makes usher issue the next.
func (s *soak) rotateCertificate(*rand.Rand) {
	s.kubectl(s.steady[0], "", "patch", "secret", "usher-tls", "-n", sandbox.UsherNamespace, "-p", `{"data":{"tls.crt":""}}`)
	s.insist("see a new certificate", func(ctx context.Context) error {
		secret, err := env.Client.Core.Secrets(sandbox.UsherNamespace).Get(ctx, "usher-tls", metav1.GetOptions{})
		return Unless(err == nil && len(secret.Data[corev1.TLSCertKey]) > 0, "there is none (%v)", err)
	})
}

func isRetry(e history.Event) bool { return e.Request != nil && e.Request.Attempt() > 1 }

func (s *soak) breakOrigin(rng *rand.Rand) {
	set := func(fault origin.Fault) {
		s.insist("switch the origin", func(ctx context.Context) error { return s.origin.Set(ctx, fault) })
	}
	set(pick(rng, origin.Refuse, origin.Drop))
	time.Sleep(25 * time.Second)
	// Other faults may have kept every fetch from the origin so far.
	s.insist("see a request retried", func(context.Context) error {
		return Unless(slices.ContainsFunc(s.recorder.History(), isRetry), "there is none")
	})
	set(origin.Healthy)
}

// replaceNode cordons a node under a run of its own, so that one run at least is in between two tasks there.
func (s *soak) replaceNode(*rand.Rand) {
	name, node := fmt.Sprint("upgrade-", s.others.Add(1)), ""
	b := PipelineRun(name).Seconds(8).Template("data").Class(sandbox.DiskStorage).Then("next", "work")
	s.insist("add a node", func(ctx context.Context) error { return env.AddNode(ctx, sandbox.Node{Name: name}) })
	s.insist("create "+name, func(ctx context.Context) error {
		_, err := b.Create(ctx, env.Client, s.upgrades.Name)
		return client.IgnoreAlreadyExists(err)
	})
	s.insist("see its first task scheduled", func(ctx context.Context) error {
		pod, err := cluster.TaskPods.Get(ctx, env.Client, s.upgrades.Name, name+"-work-pod")
		if err == nil {
			node = pod.Node
		}
		return errors.Join(err, Unless(node != "", "it has no node"))
	})
	s.kubectl(s.upgrades, "", "cordon", node)
	s.insist("see the pod of its second task", func(ctx context.Context) error {
		_, err := cluster.TaskPods.Get(ctx, env.Client, s.upgrades.Name, name+"-next-pod")
		return err
	})
}
