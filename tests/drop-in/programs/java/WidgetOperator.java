import io.fabric8.kubernetes.api.model.Namespaced;
import io.fabric8.kubernetes.client.CustomResource;
import io.fabric8.kubernetes.model.annotation.Group;
import io.fabric8.kubernetes.model.annotation.Version;
import io.javaoperatorsdk.operator.Operator;
import io.javaoperatorsdk.operator.api.reconciler.Cleaner;
import io.javaoperatorsdk.operator.api.reconciler.Context;
import io.javaoperatorsdk.operator.api.reconciler.ControllerConfiguration;
import io.javaoperatorsdk.operator.api.reconciler.DeleteControl;
import io.javaoperatorsdk.operator.api.reconciler.Reconciler;
import io.javaoperatorsdk.operator.api.reconciler.UpdateControl;

/** A java-operator-sdk operator that copies each widget's value to its status. */
// The value is in a label, so a change of it leaves the generation as it is.
@ControllerConfiguration(generationAwareEventProcessing = false)
public class WidgetOperator
    implements Reconciler<WidgetOperator.Widget>, Cleaner<WidgetOperator.Widget> {
  public record Status(String seen) {}

  @Group("java.test")
  @Version("v1")
  public static class Widget extends CustomResource<Void, Status> implements Namespaced {
    private static final long serialVersionUID = 1;
  }

  @Override
  public UpdateControl<Widget> reconcile(Widget widget, Context<Widget> context) {
    var status = new Status(widget.getMetadata().getLabels().get("value"));
    if (status.equals(widget.getStatus())) {
      return UpdateControl.noUpdate();
    }
    widget.setStatus(status);
    return UpdateControl.patchStatus(widget);
  }

  @Override
  public DeleteControl cleanup(Widget widget, Context<Widget> context) {
    return DeleteControl.defaultDelete();
  }

  public static void main(String[] arguments) throws InterruptedException {
    var operator = new Operator(config -> config.withUseSSAToPatchPrimaryResource(false));
    operator.register(new WidgetOperator());
    operator.start();
    Thread.currentThread().join();
  }
}
