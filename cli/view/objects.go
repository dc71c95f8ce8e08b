// Package view reads the fleet's resources, and decides what may be believed of them. It is what
// status, explain and web have in common. It runs on the user's own machine and is trusted. It
// believes a status only until it expires by that machine's clock.
package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/kube"
)

// Objects are the resources at one moment. They are shared, and must not be changed.
type Objects struct {
	// Namespace is that of the pipelines, relays and instances, or empty for all.
	Namespace string

	// A kind that has never been read is nil.
	Nodes     []*v1alpha1.SecureNode
	Pipelines []*v1alpha1.StreamPipeline
	Relays    []*v1alpha1.StreamRelay
	Instances []*v1alpha1.PipelineInstance
	// Heartbeat is nil if there is none, or it may not be read.
	Heartbeat *v1alpha1.FleetStatus

	// Err says why kinds are missing or out of date.
	Err error
	// lost is set while some of the objects may be out of date.
	lost error
	// hidden has a warning for each kind that the user may not list, and the view can do without.
	hidden []string
}

// Empty reports whether nothing at all could be read.
func (o *Objects) Empty() bool {
	return o.Nodes == nil && o.Pipelines == nil && o.Relays == nil && o.Instances == nil
}

// The kinds, as indexes.
const (
	nodes = iota
	pipelines
	instances
	heartbeats
	relays
	kindCount
)

// A kind is one type of resource, within the view's namespace.
type kind struct {
	plural  string
	newList func() client.ObjectList
	// ifHidden is set for a kind that an earlier release's CRDs and roles lack, so that the view must do without. It says at what cost.
	ifHidden string
}

var kinds = [kindCount]kind{
	nodes:      {plural: "SecureNodes", newList: func() client.ObjectList { return new(v1alpha1.SecureNodeList) }},
	pipelines:  {plural: "StreamPipelines", newList: func() client.ObjectList { return new(v1alpha1.StreamPipelineList) }},
	instances:  {plural: "PipelineInstances", newList: func() client.ObjectList { return new(v1alpha1.PipelineInstanceList) }},
	heartbeats: {"FleetStatuses", func() client.ObjectList { return new(v1alpha1.FleetStatusList) }, "a stopped operator shows only when each status runs out"},
	relays:     {"StreamRelays", func() client.ObjectList { return new(v1alpha1.StreamRelayList) }, "a relay shows only by its instances"},
}

// A reading is what is known of one kind. With both fields set, the objects are out of date.
type reading struct {
	objects map[client.ObjectKey]client.Object
	err     error
}

func (k kind) list(ctx context.Context, cluster client.Reader, options ...client.ListOption) (r reading, version string) {
	list := k.newList()
	if err := cluster.List(ctx, list, options...); err != nil {
		return reading{err: fmt.Errorf("listing %s: %w", k.plural, kube.Explain(err))}, ""
	}
	r.objects = map[client.ObjectKey]client.Object{}
	r.err = meta.EachListItem(list, func(item runtime.Object) error {
		r.put(item.(client.Object))
		return nil
	})
	return r, list.GetResourceVersion()
}

func (r reading) put(object client.Object) {
	object.SetManagedFields(nil) // they are most of an object's size
	r.objects[client.ObjectKeyFromObject(object)] = object
}

// List reads the resources once. Someone who may list only a namespace still gets that much.
func List(ctx context.Context, cluster client.Reader, namespace string) *Objects {
	return listSome(ctx, cluster, namespace, [kindCount]client.MatchingFields{})
}

// ListAbout is List for what bears on one subject, which in a large fleet is far less. A node's instances are those of every namespace.
func ListAbout(ctx context.Context, cluster client.Reader, s Subject) *Objects {
	only := [kindCount]client.MatchingFields{instances: {}}
	// A pipeline needs no node but one of its own name, which the user may have meant.
	only[nodes] = client.MatchingFields{"metadata.name": cmp.Or(s.Node, s.Name())}
	if s.Node != "" {
		only[instances]["spec.node"] = s.Node
	}
	if s.Pipeline != "" {
		only[instances]["spec.pipeline"] = s.Pipeline
	}
	return listSome(ctx, cluster, s.Namespace, only)
}

func listSome(ctx context.Context, cluster client.Reader, namespace string, only [kindCount]client.MatchingFields) *Objects {
	var readings [kindCount]reading
	var group sync.WaitGroup
	for i, k := range kinds {
		group.Go(func() { readings[i], _ = k.list(ctx, cluster, client.InNamespace(namespace), only[i]) })
	}
	group.Wait()
	return gather(namespace, readings)
}

func gather(namespace string, readings [kindCount]reading) *Objects {
	o := &Objects{
		Namespace: namespace,
		Nodes:     typed[*v1alpha1.SecureNode](readings[nodes]),
		Pipelines: typed[*v1alpha1.StreamPipeline](readings[pipelines]),
		Relays:    typed[*v1alpha1.StreamRelay](readings[relays]),
		Instances: typed[*v1alpha1.PipelineInstance](readings[instances]),
	}
	o.Heartbeat, _ = readings[heartbeats].objects[client.ObjectKey{Name: v1alpha1.FleetStatusName}].(*v1alpha1.FleetStatus)
	for i, r := range readings {
		switch {
		case r.err == nil:
		case r.objects == nil && kinds[i].ifHidden == "":
			if o.Err == nil || !o.Empty() { // when nothing can be read, one error says it all
				o.Err = errors.Join(o.Err, r.err)
			}
		case r.objects == nil && apierrors.IsForbidden(r.err):
			o.hidden = append(o.hidden, fmt.Sprintf("You may not list %s, so %s.", kinds[i].plural, kinds[i].ifHidden))
		case r.objects == nil && apierrors.IsNotFound(r.err): // CRDs of an earlier release
		case o.lost == nil && !o.Empty():
			o.lost, o.Err = r.err, errors.Join(o.Err, r.err)
		}
	}
	return o
}

func typed[T client.Object](r reading) []T {
	if r.objects == nil {
		return nil
	}
	all := make([]T, 0, len(r.objects))
	for _, object := range r.objects {
		all = append(all, object.(T))
	}
	return all
}
