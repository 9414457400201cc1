// Package programs is what the node test's two controllers share. It uses client-go alone.
package programs

import (
	"context"
	"errors"
	"log"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// A Pod is the one that the program runs in.
type Pod struct {
	Name, Namespace string
	Client          *coreclient.CoreV1Client
}

// InCluster reads the pod's ServiceAccount, or ends the program.
func InCluster() Pod {
	config, configErr := rest.InClusterConfig()
	namespace, namespaceErr := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	name, nameErr := os.Hostname()
	if err := errors.Join(configErr, namespaceErr, nameErr); err != nil {
		log.Fatal(err)
	}
	return Pod{name, string(namespace), coreclient.NewForConfigOrDie(config)}
}

// Answer copies a ConfigMap's `question` to its `answer`, and signs that.
func (p Pod) Answer(ctx context.Context, configMap *corev1.ConfigMap) error {
	if configMap.Data["answer"] == configMap.Data["question"] {
		return nil
	}
	answered := configMap.DeepCopy()
	answered.Data["answer"], answered.Data["by"] = answered.Data["question"], p.Name
	_, err := p.Client.ConfigMaps(p.Namespace).Update(ctx, answered, metav1.UpdateOptions{})
	return err
}
