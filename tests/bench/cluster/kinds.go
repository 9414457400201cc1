package main

// Many small kinds: CRDs of 20 objects each. An object's spec is a pod of the workload.

import (
	"context"
	"encoding/json"
	"fmt"

	etcd "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

const (
	kindsGroup     = "bench.example"
	objectsOfAKind = 20
)

// kinds replaces the CRDs of earlier calls with count new ones, whose plurals are things0 and so on.
func (c cluster) kinds(ctx context.Context, count int) error {
	for _, prefix := range []string{kindsGroup + "/", "apiextensions.k8s.io/customresourcedefinitions/things"} {
		if _, err := c.etcd.Delete(ctx, "/registry/"+prefix, etcd.WithPrefix()); err != nil {
			return err
		}
	}
	if count == 0 {
		return nil
	}
	api, err := dynamic.NewForConfig(c.config)
	if err != nil {
		return err
	}
	crds := api.Resource(schema.GroupVersionResource{
		Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
	})
	// Every tenth pod is taken, so that few objects of a kind have the same owner.
	pods, err := c.workload(ctx, 10*count*objectsOfAKind)
	if err != nil {
		return err
	}
	return c.each(count, func(number int) error {
		kind, plural := fmt.Sprint("Thing", number), fmt.Sprint("things", number)
		for i := range objectsOfAKind {
			pod, err := pods.pod(10 * (number*objectsOfAKind + i))
			if err != nil {
				return err
			}
			metadata := metav1.ObjectMeta{Name: fmt.Sprint("thing-", i), UID: pod.UID}
			value, err := json.Marshal(map[string]any{
				"apiVersion": kindsGroup + "/v1", "kind": kind, "metadata": metadata, "spec": pod,
			})
			if err != nil {
				return err
			}
			key := fmt.Sprintf("/registry/%s/%s/%s", kindsGroup, plural, metadata.Name)
			if _, err := c.etcd.Put(ctx, key, string(value)); err != nil {
				return err
			}
		}
		_, err := crds.Create(ctx, crd(kind, plural), metav1.CreateOptions{})
		return err
	})
}

func crd(kind, plural string) *unstructured.Unstructured {
	type fields = map[string]any
	anything := fields{"type": "object", "x-kubernetes-preserve-unknown-fields": true}
	return &unstructured.Unstructured{Object: fields{
		"apiVersion": "apiextensions.k8s.io/v1",
		"kind":       "CustomResourceDefinition",
		"metadata":   fields{"name": plural + "." + kindsGroup},
		"spec": fields{
			"group": kindsGroup,
			"scope": "Cluster",
			"names": fields{"kind": kind, "plural": plural},
			"versions": []any{
				fields{"name": "v1", "served": true, "storage": true, "schema": fields{"openAPIV3Schema": anything}},
			},
		},
	}}
}
