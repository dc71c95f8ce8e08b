package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	authentication "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const (
	// The API server takes this from the pod that a token is bound to, and a kubelet gets tokens only for its own pods.
	nodeNameClaim = "authentication.kubernetes.io/node-name"
	byReader      = "reader"
)

// A Cluster is the Directory that an API server gives.
type Cluster struct {
	live     client.Client
	cached   cache.Cache
	agent    types.NamespacedName
	audience string
}

// OpenCluster follows StreamClients and StreamPipelines until ctx ends. It knows an agent by its
// service account, and by the audience of its token.
func OpenCluster(ctx context.Context, config *rest.Config, agent types.NamespacedName, audience string) (*Cluster, error) {
	scheme := runtime.NewScheme()
	err := errors.Join(authentication.AddToScheme(scheme), v1alpha1.AddToScheme(scheme))
	c := &Cluster{agent: agent, audience: audience}
	if err == nil {
		c.live, err = client.New(config, client.Options{Scheme: scheme})
	}
	if err == nil {
		c.cached, err = cache.New(config, cache.Options{Scheme: scheme, DefaultTransform: cache.TransformStripManagedFields()})
	}
	if err == nil {
		_, err = c.cached.GetInformer(ctx, &v1alpha1.StreamPipeline{})
	}
	if err == nil {
		err = c.cached.IndexField(ctx, &v1alpha1.StreamClient{}, byReader, readerID)
	}
	if err != nil {
		return nil, fmt.Errorf("following StreamClients and StreamPipelines: %w", err)
	}
	go c.cached.Start(ctx) //nolint:errcheck // it fails only if started twice
	if !c.cached.WaitForCacheSync(ctx) {
		return nil, ctx.Err()
	}
	return c, nil
}

func readerID(object client.Object) []string {
	key, err := wire.ParsePublic(object.(*v1alpha1.StreamClient).Spec.PublicKey)
	if err != nil || object.GetDeletionTimestamp() != nil {
		return nil
	}
	return []string{bus.ReaderCaller(key).ID}
}

// NodeOf implements Directory.
func (c *Cluster) NodeOf(ctx context.Context, token string) (string, error) {
	review := &authentication.TokenReview{Spec: authentication.TokenReviewSpec{Token: token, Audiences: []string{c.audience}}}
	if err := c.live.Create(ctx, review); err != nil {
		return "", fmt.Errorf("reviewing a token: %w", err)
	}
	switch status, nodes := review.Status, review.Status.User.Extra[nodeNameClaim]; {
	case !status.Authenticated || !slices.Contains(status.Audiences, c.audience):
		return "", fmt.Errorf("the API server does not accept the token for the audience %s: %s", c.audience, status.Error)
	case status.User.Username != "system:serviceaccount:"+c.agent.Namespace+":"+c.agent.Name:
		return "", fmt.Errorf("the token is that of %s, and not the agent's", status.User.Username)
	case len(nodes) != 1 || nodes[0] == "":
		return "", errors.New("the token is not bound to a pod on a node")
	default:
		return nodes[0], nil
	}
}

// Readable implements Directory.
func (c *Cluster) Readable(ctx context.Context, reader bus.Caller) (map[string]string, error) {
	var clients v1alpha1.StreamClientList
	if err := c.cached.List(ctx, &clients, client.MatchingFields{byReader: reader.ID}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing StreamClients: %w", err)
	}
	readable := map[string]string{}
	for i := range clients.Items {
		for _, grant := range clients.Items[i].Spec.Read {
			var pipeline v1alpha1.StreamPipeline
			name := types.NamespacedName{Namespace: clients.Items[i].Namespace, Name: grant.Pipeline}
			if err := c.cached.Get(ctx, name, &pipeline, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
				return nil, fmt.Errorf("reading pipeline %s: %w", name, err)
			}
			readable[name.String()] = string(pipeline.UID)
		}
	}
	return readable, nil
}
