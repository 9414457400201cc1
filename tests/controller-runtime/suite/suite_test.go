// The harness of controller-runtime's own cache suite. `make test-controller-runtime-suite` adds that
// module's pkg/cache/cache_test.go to this package, with newCache in place of cache.New.
package cache_test

import (
	"context"
	"strings"
	"testing"

	"github.com/go-logr/logr/funcr"
	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	"github.com/onsi/gomega"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	informerdcache "informerd/client/controller-runtime"
	informerd "informerd/client/go"
	"informerd/tests/rig"
)

// The suite uses these.
var (
	cfg       *rest.Config
	clientset *kubernetes.Clientset
	newCache  cache.NewCacheFunc = informerdcache.New
)

// specCount guards against a run that has lost specs, as a new release of the suite might.
const specCount = 271

func TestSuite(t *testing.T) {
	cfg = rig.Connect(t).Config
	cfg.QPS = -1
	clientset = kubernetes.NewForConfigOrDie(cfg)
	_, address := rig.Serve(t, "--listen", "127.0.0.1:0")
	t.Setenv("INFORMERD_ADDRESS", address)

	logf.SetLogger(funcr.New(func(_, line string) {
		ginkgo.GinkgoWriter.Println(line)
		// The specs that set NewInformer ask for an informer of their own.
		if strings.Contains(line, "own cache") && !strings.Contains(line, "NewInformer") {
			t.Errorf("a kind fell back to the stock cache: %s", line)
		}
	}, funcr.Options{}))
	passed := 0
	ginkgo.ReportAfterSuite("count", func(report ginkgo.Report) {
		passed = report.SpecReports.WithLeafNodeType(types.NodeTypeIt).CountWithState(types.SpecStatePassed)
	})

	gomega.RegisterFailHandler(ginkgo.Fail)
	ginkgo.RunSpecs(t, "controller-runtime's cache suite, on informerd")
	rig.Equal(t, "specs that passed", passed, specCount)

	sidecar, err := informerd.New()
	rig.Check(t, err)
	defer sidecar.Close()
	status, err := sidecar.Status(context.Background())
	rig.Check(t, err)
	rig.Equal(t, "informerd has caches", len(status.Caches) > 0, true)
}
