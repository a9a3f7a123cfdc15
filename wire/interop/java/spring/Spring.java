import jakarta.jms.*;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import org.springframework.jms.connection.CachingConnectionFactory;
import org.springframework.jms.connection.JmsTransactionManager;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.jms.listener.SessionAwareMessageListener;
import org.springframework.transaction.support.TransactionTemplate;

/** Spring applications, configured as they would be for OpenMQ. */
final class Spring extends Scenarios {
    /** Without a caching factory, every call makes and closes a connection. */
    public void template() throws Exception {
        JmsTemplate template = template(factory(0));
        template.convertAndSend(name, "Grüße");
        template.convertAndSend(name, Map.of("amount", 12L));
        equal(true, template.browse(name, (session, browser) -> browser.getEnumeration().hasMoreElements()), "browsed");
        equal("Grüße", template.receiveAndConvert(name), "text");
        equal(Map.of("amount", 12L), template.receiveAndConvert(name), "map");
        expectEmpty(queue());
    }

    public void transactionManager() throws Exception {
        ConnectionFactory factory = new CachingConnectionFactory(factory(0));
        JmsTemplate template = template(factory);
        TransactionTemplate transactions = new TransactionTemplate(new JmsTransactionManager(factory));
        transactions.executeWithoutResult(status -> {
            template.convertAndSend(name, "rolled back");
            status.setRollbackOnly();
        });
        transactions.executeWithoutResult(status -> template.convertAndSend(name, "committed"));
        equal("committed", template.receiveAndConvert(name), "body");
    }

    public void requestAndReply() throws Exception {
        listen((request, session) -> send(session, request.getJMSReplyTo(), "re: " + request.getText()));
        JmsTemplate template = template(new CachingConnectionFactory(factory(0)));
        for (String text : List.of("a", "b", "c")) {
            Message reply = template.sendAndReceive(name, session -> session.createTextMessage(text));
            check(reply != null, "no reply came");
            equal("re: " + text, reply.getBody(String.class), "reply");
        }
    }

    public void listenerContainerRetriesFailures() throws Exception {
        String out = name + ".out";
        DefaultMessageListenerContainer container = listen((message, session) -> {
            send(session, session.createQueue(out), message.getText());
            if (message.getText().endsWith("3") && !message.getJMSRedelivered()) {
                throw new UnsupportedOperationException("fails the first time");
            }
        });
        JmsTemplate template = template(new CachingConnectionFactory(factory(0)));
        Set<String> missing = new TreeSet<>(List.of(numbers(0, 40)));
        missing.forEach(text -> template.convertAndSend(name, text));
        try (Connection connection = connect(2)) {
            MessageConsumer results = connection.createSession().createConsumer(queue(out));
            while (!missing.isEmpty()) {
                String text = receive(results).getBody(String.class);
                check(missing.remove(text), text + " came twice");
            }
        }
        container.shutdown();
        expectEmpty(queue());
        expectEmpty(queue(out));
    }

    private static JmsTemplate template(ConnectionFactory factory) {
        JmsTemplate template = new JmsTemplate(factory);
        template.setReceiveTimeout(TIMEOUT_MS);
        return template;
    }

    private DefaultMessageListenerContainer listen(SessionAwareMessageListener<TextMessage> listener) throws JMSException {
        DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(factory(1));
        container.setDestinationName(name);
        container.setSessionTransacted(true);
        container.setConcurrentConsumers(3);
        container.setMessageListener(listener);
        container.setErrorHandler(failure -> {
            if (!(failure instanceof UnsupportedOperationException)) {
                Main.fail(failure);
            }
        });
        container.setExceptionListener(Main::fail);
        container.afterPropertiesSet();
        container.start();
        return container;
    }
}
