import jakarta.jms.*;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/** Subscribers that take nothing, on a node with a small disk. */
public class Stuck extends Scenarios {
    public void everyKindHearsOfItsEnd() throws Exception {
        CompletableFuture<Void> release = new CompletableFuture<>();
        List<CompletableFuture<JMSException>> ends = new ArrayList<>();
        for (String reconnect : List.of("false", "true")) {
            for (String kind : List.of("hung", "unacknowledging", "stopped")) {
                Connection connection = connect(0, "imqReconnectEnabled", reconnect, "imqConsumerFlowLimit", "4");
                CompletableFuture<JMSException> end = new CompletableFuture<>();
                ends.add(end);
                connection.setExceptionListener(end::complete);
                connection.createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(topic()).setMessageListener(message -> {
                    if (kind.equals("hung")) {
                        release.join();
                    }
                });
                if (kind.equals("stopped")) {
                    connection.stop();
                }
            }
        }
        Session session = session(0);
        MessageProducer producer = session.createProducer(topic());
        BytesMessage message = session.createBytesMessage();
        message.writeBytes(new byte[128 << 10]);
        try {
            while (true) {
                producer.send(message);
            }
        } catch (ResourceAllocationException refused) {
            check(refused.getMessage().contains(name), "refused with " + refused);
        }
        for (int i = 0; i < ends.size(); i++) {
            JMSException end = ends.get(i).completeOnTimeout(null, TIMEOUT_MS, TimeUnit.MILLISECONDS).get();
            check(end != null && end.getErrorCode().equals("C4056"), "subscriber " + i + " got " + end);
        }
        release.complete(null);
    }
}
