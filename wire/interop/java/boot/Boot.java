import jakarta.jms.*;
import java.util.HashSet;
import java.util.Set;
import org.messaginghub.pooled.jms.JmsPoolConnectionFactory;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.annotation.Bean;
import org.springframework.jms.annotation.JmsListener;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.messaging.handler.annotation.SendTo;

/** A Spring Boot application on Qpid JMS and pooled-jms, whose node is killed. */
final class Boot extends Scenarios {
    @EnableAutoConfiguration
    static class Application {
        @Bean
        ConnectionFactory connectionFactory(@Value("${url}") String url) {
            JmsPoolConnectionFactory pool = new JmsPoolConnectionFactory();
            pool.setConnectionFactory(qpidFactory(url));
            return pool;
        }

        @JmsListener(destination = "boot.orders", concurrency = "2")
        @SendTo("boot.invoices")
        String invoice(String order, @Header("JMSXDeliveryCount") int attempt) {
            if (order.equals("hard") && attempt < 3) {
                throw new RuntimeException("not yet");
            }
            return order.equals("hard") ? "hard at attempt " + attempt : order;
        }
    }

    public void listensThroughAKill() throws Exception {
        JmsTemplate template = SpringApplication.run(Application.class, "--url=" + failoverURL()).getBean(JmsTemplate.class);
        template.setReceiveTimeout(TIMEOUT_MS);
        template.convertAndSend("boot.orders", "hard");
        equal("hard at attempt 3", template.receiveAndConvert("boot.invoices"), "the invoice");
        Message reply = template.sendAndReceive("boot.orders", session -> session.createTextMessage("asked"));
        equal("asked", reply.getBody(String.class), "the reply");

        for (int i = 0; i < 40; i++) {
            template.convertAndSend("boot.orders", "" + i);
            if (i == 20) {
                Main.stopAt("flowing");
            }
        }
        // The listener's transaction holds both the order and its invoice, so no invoice is made twice.
        Set<Object> invoices = new HashSet<>();
        while (invoices.size() < 40) {
            Object invoice = template.receiveAndConvert("boot.invoices");
            check(invoice != null && invoices.add(invoice), "a lost or repeated invoice: " + invoice);
        }
    }
}
