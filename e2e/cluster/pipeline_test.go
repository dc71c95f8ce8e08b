package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"tidelock.dev/tidelock/api/v1alpha1"
)

// A pipeline runs on both edge nodes, with a sender for each and one reader. It goes when its step ends.
type pipeline struct {
	*rig
	name string
	// keys is the folder of its clients' keys.
	keys string
}

func (r *rig) newPipeline(name, manifest string) *pipeline {
	r.Helper()
	p := &pipeline{r, name, r.TempDir()}
	var object v1alpha1.StreamPipeline
	r.check(yaml.UnmarshalStrict([]byte(manifest), &object))
	object.Namespace, object.Name = "default", name
	object.Spec.Placement = &v1alpha1.Placement{NodeSelector: map[string]string{p.selector(): "true"}}
	object.Spec.Freshness = "10m" // a result is not to be Stale because this machine is busy
	r.check(r.api.Create(r.Context(), &object))
	r.Cleanup(p.remove)

	clients := p.newClient("reader", "--read", name)
	for i, node := range r.edges {
		r.label(node, p.selector(), true)
		clients += "---\n" + p.newClient(sender(i), "--send", name+"@"+node)
	}
	r.apply(clients)
	for _, role := range roles {
		r.await("the "+role+" has its grant", func() error {
			object := get[v1alpha1.StreamClient](r, "default", name+"-"+role)
			return holds(v1alpha1.ConditionReady, object, object.Status.Progress)
		})
	}
	p.awaitRunning(len(r.edges))
	return p
}

var roles = []string{"reader", sender(0), sender(1)}

func sender(edge int) string { return fmt.Sprint("sender-", edge) }

func (p *pipeline) selector() string { return "e2e.tidelock.dev/" + p.name }

func (p *pipeline) key(role string) string { return p.keys + string(os.PathSeparator) + role + ".key" }

func (p *pipeline) newClient(role, flag, grant string) string {
	return p.run("tidelock", "client", "new", p.name+"-"+role, "--key", p.key(role), flag, grant)
}

// send is the command of an edge node's sender.
func (p *pipeline) send(edge int, flags ...string) []string {
	return append([]string{"tidelock", "send", p.name, "--to", p.address(p.edges[edge]), "--key", p.key(sender(edge))}, flags...)
}

func (p *pipeline) object() *v1alpha1.StreamPipeline {
	return get[v1alpha1.StreamPipeline](p.rig, "default", p.name)
}

// instances are by node.
func (p *pipeline) instances() map[string]v1alpha1.PipelineInstance {
	var list v1alpha1.PipelineInstanceList
	p.check(p.api.List(context.Background(), &list, client.InNamespace("default"), client.MatchingFields{"spec.pipeline": p.name}))
	instances := map[string]v1alpha1.PipelineInstance{}
	for _, instance := range list.Items {
		instances[instance.Spec.Node] = instance
	}
	return instances
}

// awaitRunning waits until the pipeline has this many instances, and each has proved that it runs its plan.
func (p *pipeline) awaitRunning(count int) {
	p.Helper()
	p.await(p.name+" has rolled out", func() error {
		object, instances := p.object(), p.instances()
		err := errors.Join(holds(v1alpha1.ConditionReady, object, object.Status.Progress), unless(len(instances) == count, "it has %d instances", len(instances)))
		for _, instance := range instances {
			err = errors.Join(err, holds(v1alpha1.ConditionReady, &instance, instance.Status.Progress))
		}
		return err
	})
}

// remove deletes the pipeline and its clients, unless they are gone, and waits for that.
func (p *pipeline) remove() {
	words := []string{"kubectl", "delete", "--ignore-not-found", "streampipeline/" + p.name}
	for _, role := range roles {
		words = append(words, "streamclient/"+p.name+"-"+role)
	}
	p.run(words...)
	for _, node := range p.edges {
		p.label(node, p.selector(), false)
	}
}
