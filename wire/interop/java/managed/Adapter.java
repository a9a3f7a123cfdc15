import com.sun.messaging.jms.ra.ActivationSpec;
import com.sun.messaging.jms.ra.ManagedConnectionFactory;
import com.sun.messaging.jms.ra.ResourceAdapter;
import jakarta.jms.*;
import jakarta.resource.spi.BootstrapContext;
import jakarta.resource.spi.ManagedConnection;
import jakarta.resource.spi.endpoint.MessageEndpoint;
import jakarta.resource.spi.endpoint.MessageEndpointFactory;
import jakarta.resource.spi.work.WorkManager;
import jakarta.transaction.TransactionManager;
import java.lang.reflect.Proxy;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import javax.transaction.xa.XAResource;

/** OpenMQ's resource adapter, driven as an application server would. The argument is a folder for Narayana's log. */
final class Adapter extends Scenarios {
    private interface Call {
        Object with(Object[] arguments) throws Exception;
    }

    private final BlockingQueue<String> committed = new LinkedBlockingQueue<>();
    private TransactionManager manager;

    /** Sends in managed transactions to a message-driven bean, which outlasts a restart of its node. */
    public void outboundAndInbound() throws Exception {
        manager = Narayana.manager(args.get(0));
        WorkManager work = stub(Map.of("startWork", a -> {
            background(((Runnable) a[0])::run);
            return WorkManager.UNKNOWN;
        }), WorkManager.class);
        ResourceAdapter adapter = new ResourceAdapter();
        adapter.setConnectionURL(nodes.get(0));
        adapter.start(stub(Map.of("getWorkManager", a -> work), BootstrapContext.class));

        ActivationSpec spec = new ActivationSpec();
        spec.setResourceAdapter(adapter);
        spec.setDestinationType("jakarta.jms.Queue");
        spec.setDestination(name);
        adapter.endpointActivation(stub(Map.of(
                "isDeliveryTransacted", a -> true,
                "getActivationName", a -> name,
                "createEndpoint", a -> bean((XAResource) a[0])), MessageEndpointFactory.class), spec);

        sendManaged(adapter, "rolled back", false);
        sendManaged(adapter, "fails once", true);
        equal("fails once, again", committed.poll(TIMEOUT_MS, TimeUnit.MILLISECONDS), "committed");
        Main.stopAt("listening");
        sendManaged(adapter, "after the restart", true);
        equal("after the restart", committed.poll(TIMEOUT_MS, TimeUnit.MILLISECONDS), "committed");
        equal(false, session(0).createBrowser(queue()).getEnumeration().hasMoreElements(), "messages are left");
    }

    private void sendManaged(ResourceAdapter adapter, String text, boolean commit) throws Exception {
        ManagedConnectionFactory factory = new ManagedConnectionFactory();
        factory.setResourceAdapter(adapter);
        ManagedConnection managed = factory.createManagedConnection(null, null);
        manager.begin();
        manager.getTransaction().enlistResource(managed.getXAResource());
        try (Connection connection = (Connection) managed.getConnection(null, null)) {
            send(connection.createSession(), queue(), text);
        }
        if (commit) {
            manager.commit();
        } else {
            manager.rollback();
        }
        managed.destroy();
    }

    /** Returns an endpoint that takes each message in a transaction, and rolls back the first delivery of "fails once". */
    private MessageEndpoint bean(XAResource resource) {
        String[] outcome = {null};
        return stub(Map.of(
                "beforeDelivery", a -> {
                    manager.begin();
                    return manager.getTransaction().enlistResource(resource);
                },
                "onMessage", a -> {
                    Message message = (Message) a[0];
                    return outcome[0] = message.getBody(String.class) + (message.getJMSRedelivered() ? ", again" : "");
                },
                "afterDelivery", a -> {
                    if (outcome[0].equals("fails once")) {
                        manager.rollback();
                        return null;
                    }
                    manager.commit();
                    return committed.add(outcome[0]);
                }), MessageEndpoint.class, MessageListener.class);
    }

    /** Implements interfaces with calls, by the names of their methods. Other methods do nothing. */
    @SuppressWarnings("unchecked")
    private static <T> T stub(Map<String, Call> calls, Class<?>... types) {
        return (T) Proxy.newProxyInstance(Adapter.class.getClassLoader(), types, (proxy, method, arguments) -> {
            if (method.getDeclaringClass() == Object.class) {
                return method.getName().equals("equals") ? proxy == arguments[0] : method.invoke(calls, arguments);
            }
            return calls.getOrDefault(method.getName(), a -> null).with(arguments);
        });
    }
}
