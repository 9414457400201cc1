package main

import (
	"context"
	"os"
	"path/filepath"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
)

const certificateFile = "tls.crt"

// writeCredentials writes tls.crt and tls.key for loopback, and the tokens `victim` and `greedy`.
// Both accounts may read all pods and ConfigMaps.
func writeCredentials(dir string) {
	write := func(name string, content []byte) { check(os.WriteFile(filepath.Join(dir, name), content, 0o600)) }
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	check(err)
	write(certificateFile, certificate)
	write("tls.key", key)

	ctx, api, create := context.Background(), apiserver(), metav1.CreateOptions{}
	role := &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: "bench-tenant"},
		Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"pods", "configmaps"}, Verbs: []string{"get", "list", "watch"}},
		},
	}
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: role.ObjectMeta,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
	}
	accounts := api.CoreV1().ServiceAccounts(metav1.NamespaceDefault)
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{"informerd"}}}
	for _, name := range []string{"victim", "greedy"} {
		mayExist(accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, create))
		write(name, []byte(must(accounts.CreateToken(ctx, name, request, create)).Status.Token))
		subject := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceDefault, Name: name}
		binding.Subjects = append(binding.Subjects, subject)
	}
	mayExist(api.RbacV1().ClusterRoles().Create(ctx, role, create))
	mayExist(api.RbacV1().ClusterRoleBindings().Create(ctx, binding, create))
}

// mayExist accepts an object that an earlier run left in a kept control plane.
func mayExist[T any](_ T, err error) {
	if !apierrors.IsAlreadyExists(err) {
		check(err)
	}
}
