import com.sun.messaging.ConnectionFactory;
import com.sun.messaging.jmq.jmsclient.MessageConsumerImpl;
import jakarta.jms.*;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeUnit;

/** What every scenario has to hand. Each public method of a subclass is one scenario. */
abstract class Scenarios {
    /** Bounds every wait. It is below the Go side's bound, so that the better message wins. */
    static final long TIMEOUT_MS = 60_000;

    /** Class.method, which also names the scenario's own destinations. */
    String name;
    List<String> nodes;
    List<String> args;

    interface Action {
        void run() throws Exception;
    }

    interface Handler {
        void handle(Message message) throws JMSException;
    }

    /** Points a factory at one node. Settings are names and values in turn. */
    <F extends ConnectionFactory> F configure(F factory, int node, String... settings) throws JMSException {
        factory.setProperty("imqAddressList", nodes.get(node % nodes.size()));
        for (int i = 0; i < settings.length; i += 2) {
            factory.setProperty(settings[i], settings[i + 1]);
        }
        return factory;
    }

    ConnectionFactory factory(int node, String... settings) throws JMSException {
        return configure(new ConnectionFactory(), node, settings);
    }

    /** Returns a factory of Qpid JMS, which only some class paths have. */
    static jakarta.jms.ConnectionFactory qpidFactory(String url) {
        try {
            return (jakarta.jms.ConnectionFactory) Class.forName("org.apache.qpid.jms.JmsConnectionFactory")
                    .getConstructor(String.class).newInstance(url);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    String failoverURL() {
        return "failover:(" + String.join(",", nodes) + ")";
    }

    /** Returns a started connection. It is one of Qpid JMS if the address is AMQP's. */
    Connection connect(int node, String... settings) throws JMSException {
        String address = nodes.get(node % nodes.size());
        Connection connection = (address.startsWith("amqp:") ? qpidFactory(address) : factory(node, settings)).createConnection();
        connection.start();
        return connection;
    }

    /** Returns an auto-acknowledging session on a connection of its own. */
    Session session(int node, String... settings) throws JMSException {
        return connect(node, settings).createSession();
    }

    Queue queue() throws JMSException {
        return queue(name);
    }

    static Queue queue(String name) throws JMSException {
        return new com.sun.messaging.Queue(name);
    }

    Topic topic() throws JMSException {
        return new com.sun.messaging.Topic(name);
    }

    static void send(Session session, Destination destination, String... texts) throws JMSException {
        try (MessageProducer producer = session.createProducer(destination)) {
            for (String text : texts) {
                producer.send(session.createTextMessage(text));
            }
        }
    }

    /** Returns the decimal numbers from {@code from} up to but not including {@code to}. */
    static String[] numbers(int from, int to) {
        String[] texts = new String[to - from];
        Arrays.setAll(texts, i -> Integer.toString(from + i));
        return texts;
    }

    static Message receive(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(TIMEOUT_MS);
        check(message != null, "no message came");
        return message;
    }

    /** Receives these texts in this order, and returns the last message. */
    static Message expect(MessageConsumer consumer, String... texts) throws JMSException {
        Message message = null;
        for (String text : texts) {
            message = receive(consumer);
            equal(text, message.getBody(String.class), "body");
        }
        return message;
    }

    /** Receives these texts in this order, each for the given time. */
    static Message expectDelivery(int count, MessageConsumer consumer, String... texts) throws JMSException {
        Message message = null;
        for (String text : texts) {
            message = expect(consumer, text);
            equal(count > 1, message.getJMSRedelivered(), "JMSRedelivered of " + text);
            equal(count, message.getIntProperty("JMSXDeliveryCount"), "JMSXDeliveryCount of " + text);
        }
        return message;
    }

    /** Proves without a time-out that nothing is waiting: a message sent now is the next to come. */
    static void expectNoMore(Session session, Destination destination, MessageConsumer consumer) throws JMSException {
        send(session, destination, "marker");
        expect(consumer, "marker");
    }

    void expectEmpty(Queue queue) throws JMSException {
        try (Connection connection = connect(0)) {
            Session session = connection.createSession();
            expectNoMore(session, queue, session.createConsumer(queue));
        }
    }

    /** Receives from the dead message queue a message whose property "scenario" is this one's name. */
    void expectDead(String text, String reason) throws JMSException {
        Message dead = expect(session(2).createConsumer(queue("mq.sys.dmq"), "scenario = '" + name + "'"), text);
        equal(reason, dead.getStringProperty("JMS_SUN_DMQ_UNDELIVERED_REASON"), "reason");
    }

    /** Waits until the client's buffer holds that many messages, which no public call reveals. */
    static void awaitPrefetch(MessageConsumer consumer, int count) throws Exception {
        Field field = MessageConsumerImpl.class.getDeclaredField("receiveQueue");
        field.setAccessible(true);
        Object buffer = field.get(consumer);
        Method size = buffer.getClass().getSuperclass().getDeclaredMethod("size");
        size.setAccessible(true);
        eventually(count + " prefetched messages", () -> (int) size.invoke(buffer) >= count);
    }

    /** Returns a listener whose exceptions, which the client would swallow, fail the scenario. */
    static MessageListener listener(Handler handler) {
        return message -> {
            try {
                handler.handle(message);
            } catch (JMSException | RuntimeException | AssertionError e) {
                Main.fail(e);
            }
        };
    }

    static MessageListener collectOnce(Set<String> seen) {
        return listener(message -> check(seen.add(message.getBody(String.class)), "a message came twice"));
    }

    static void check(boolean condition, String complaint) {
        if (!condition) {
            throw new AssertionError(complaint);
        }
    }

    static void equal(Object want, Object got, String what) {
        if (!Objects.deepEquals(want, got)) {
            throw new AssertionError(String.format("%s: got %.300s, want %.300s", what, got, want));
        }
    }

    static void refused(Class<? extends Exception> want, Action action) throws Exception {
        try {
            action.run();
        } catch (Exception e) {
            if (want.isInstance(e)) {
                return;
            }
            throw e;
        }
        throw new AssertionError("no " + want.getSimpleName());
    }

    static void eventually(String what, Callable<Boolean> condition) throws Exception {
        long start = System.nanoTime();
        while (!condition.call()) {
            check(System.nanoTime() - start < TimeUnit.MILLISECONDS.toNanos(TIMEOUT_MS), "timed out waiting for " + what);
            Thread.sleep(10);
        }
    }

    /** Repeats a call that fails until the client has noticed that its socket is dead. */
    static void retry(String what, Action action) throws Exception {
        eventually(what, () -> {
            try {
                action.run();
                return true;
            } catch (JMSException e) {
                return false;
            }
        });
    }

    /** Runs an action on a thread of its own. If it throws, the scenario fails. */
    static Thread background(Action action) {
        Thread thread = new Thread(() -> {
            try {
                action.run();
            } catch (Exception e) {
                Main.fail(e);
            }
        });
        thread.start();
        return thread;
    }
}
